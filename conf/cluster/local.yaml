# @package _global_
# This rehearses cluster=slurm on the local machine.
# All jobs start at once, so each gets one thread. They share the GPU, if there is one.
defaults:
  - override /hydra/launcher: submitit_local

trainer:
  threads: 1

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 1440
