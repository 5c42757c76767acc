# Six jobs, one for each rate and seed, two at a time:
#   aloft jobs launch examples/sweep.yaml --sweep lr=0.1,0.01 --sweep seed=1..3 --max-parallel 2
name: lr-search

envs: # what a launch without --sweep gets
  lr: "0.1"
  seed: "1"

run: |
  # Gradient descent on x², from a start that depends on the seed.
  loss=$(awk -v lr="$lr" -v x="$seed" 'BEGIN { for (i = 0; i < 20; i++) x -= lr * 2 * x; printf "%.4f", x * x }')
  echo "Job $SKYPILOT_JOB_RANK of $SKYPILOT_NUM_JOBS: lr=$lr seed=$seed loss=$loss"
