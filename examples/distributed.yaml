# Two nodes that save checkpoints together, and resume together from the last whole one:
#   aloft jobs launch examples/distributed.yaml
# docs/walkthrough.md interrupts it on Slurm.
name: distributed

num_nodes: 2

envs:
  STEPS: 20

run: |
  set -e
  cd "$ALOFT_CHECKPOINT_DIR" # the same folder on every node, and in every attempt
  rank=$SKYPILOT_NODE_RANK step=0 total=0

  # A checkpoint is a folder with a part from each node. The file "latest" names the last whole one.
  last=$(cat latest 2>/dev/null || true)
  if [ -n "$last" ]; then read -r step total < "$last/$rank"; fi
  echo "Attempt $ALOFT_ATTEMPT: node $rank starts after step $step, with the total $total"

  save() {
    next="attempt$ALOFT_ATTEMPT-step$step"
    mkdir -p "$next"
    echo "$step $total" > "$next/.$rank"
    mv "$next/.$rank" "$next/$rank" # so that no kill leaves half of a part
    until [ "$(ls "$next" | wc -l)" -eq "$SKYPILOT_NUM_NODES" ]; do sleep 0.05; done
    if [ "$rank" = 0 ]; then
      echo "$next" > latest.new
      mv latest.new latest
      if [ -n "$last" ]; then rm -rf "./$last"; fi
      echo "Saved step $step"
    fi
    last=$next
  }

  while [ "$step" -lt "$STEPS" ]; do
    sleep 0.1 # the work
    step=$((step + 1)) total=$((total + rank + 1))
    if [ $((step % 10)) = 0 ]; then save; fi
  done

  echo "Node $rank finished $step steps with the total $total"
