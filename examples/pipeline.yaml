# Tasks that run in turn, each on its own nodes; a failure ends the rest:
#   aloft jobs launch examples/pipeline.yaml
name: pipeline
---
name: prepare

resources:
  cpus: 1

# The checkpoint folders of a job's tasks lie side by side: 0, 1 and so on.
run: |
  seq 100 > "$ALOFT_CHECKPOINT_DIR/numbers"
  echo "Wrote 100 numbers"
---
name: sum

num_nodes: 2

run: |
  awk -v rank="$SKYPILOT_NODE_RANK" 'NR % 2 == rank { sum += $1 } END { print "Node " rank " has the sum " sum }' \
    "$ALOFT_CHECKPOINT_DIR/../0/numbers"
