# Saves its progress, and resumes from it after a preemption or a time limit:
#   aloft jobs launch examples/checkpoint.yaml
# To see it resume, add --env STEPS=3000 and scancel its Slurm job.
name: checkpoint

resources:
  job_recovery:
    warning_signal: USR1 # before a time limit; a preemption brings TERM
    grace_period: 30s

envs:
  STEPS: 20

run: |
  state="$ALOFT_CHECKPOINT_DIR/step"
  step=$(cat "$state" 2>/dev/null || echo 0)
  echo "Attempt $ALOFT_ATTEMPT starts after step $step"

  # Renamed into place, so that no kill leaves half of one.
  save() { echo "$step" > "$state.new" && mv "$state.new" "$state" && echo "Saved step $step"; }
  trap 'save; exit' USR1 TERM

  while [ "$step" -lt "$STEPS" ]; do
    sleep 0.1 # the work
    step=$((step + 1))
    # A node may also die with no warning.
    if [ $((step % 10)) = 0 ]; then save; fi
  done

  echo "Finished $step steps"
  rm -f "$state"
