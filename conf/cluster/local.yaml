# @package _global_
# A rehearsal of cluster=slurm on this machine. All jobs start at once, so each gets one thread.
defaults:
  - override /hydra/launcher: submitit_local

trainer:
  threads: 1

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 1440
