# A Snakemake profile. Put warpline-status and warpline-cancel on your PATH.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  warpline run --detach --name {rule} --vcores {threads} --memory {resources.mem_mb}
  --gpus {resources.gpu} --script
cluster-generic-status-cmd: warpline-status
cluster-generic-cancel-cmd: warpline-cancel
default-resources:
  mem_mb: 1024
  gpu: 0
jobs: 100
