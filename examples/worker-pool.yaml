# A worker pool: its setup runs once on each worker, and jobs then start at once.
#   aloft jobs pool apply -p squares examples/worker-pool.yaml
#   aloft jobs launch --pool squares --cpus 1 'sed -n 12p ~/squares'
#   aloft jobs pool down squares
pool:
  min_workers: 1
  max_workers: 3
  upscale_delay_seconds: 10
  downscale_delay_seconds: 300

resources:
  cpus: 1

setup: |
  for n in $(seq 1000); do echo $((n * n)); done > ~/squares
