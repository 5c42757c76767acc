# The smallest useful task: aloft launch --infra local --down examples/hello.yaml
name: hello

num_nodes: 2

envs:
  GREETING: Hello

setup: |
  echo "Setting up node $SKYPILOT_SETUP_NODE_RANK"

run: |
  echo "$GREETING from Aloft, on node $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES"
