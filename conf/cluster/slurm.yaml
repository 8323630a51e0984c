# @package _global_
# Each run becomes a SLURM job. Add hydra.launcher.partition=NAME, and gpus_per_node=1 for a GPU.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 240
    cpus_per_task: 4
    mem_gb: 16
    max_num_timeout: 20  # A job that runs out of time is queued again, and resumes.
