// Task files to begin with, by title.
export const examples = {
  Hello: `name: hello

resources:
  cpus: 1

envs:
  GREETING: Hello

run: |
  echo "$GREETING from node $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES"
`,
  'Training on two nodes': `name: train
num_nodes: 2

resources:
  accelerators: H100:8

workdir:
  url: https://git.example.org/team/model.git
  ref: main

secrets:
  HF_TOKEN:

setup: |
  pip install -r requirements.txt

run: |
  torchrun --nnodes "$SKYPILOT_NUM_NODES" --node-rank "$SKYPILOT_NODE_RANK" \\
    --nproc-per-node "$SKYPILOT_NUM_GPUS_PER_NODE" \\
    --master-addr "$(echo "$SKYPILOT_NODE_IPS" | head -n 1)" train.py
`,
  Pipeline: `name: pipeline
---
name: prepare
run: echo "Preparing the data"
---
name: evaluate
run: echo "Evaluating"
`,
};
