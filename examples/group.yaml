# Tasks that run side by side and find one another:
#   aloft jobs launch examples/group.yaml
name: group
execution: parallel
primary_tasks: [trainer] # the job is over when these are
termination_delay: 1s # and the others are cancelled this much later
---
name: trainer

run: |
  echo "The simulator began at $ALOFT_TASK_SIMULATOR_IPS"
  for round in 1 2 3; do
    # Read each time, since a task that recovers may move.
    echo "Round $round with the simulator at $(head -n 1 "$ALOFT_GROUP_DIR/simulator")"
    sleep 0.3
  done
---
name: simulator

run: |
  echo "Serving the trainer at $ALOFT_TASK_TRAINER_IPS"
  sleep 86400
