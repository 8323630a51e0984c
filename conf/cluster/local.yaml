# @package _global_
# This rehearses cluster=slurm on the local machine.
# All jobs start at once, so each gets one thread.
defaults:
  - override /hydra/launcher: submitit_local

trainer:
  threads: 1

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 1440
