# @package _global_
# What do more labels buy? Each data.seed draws other rows, and unlabeled text is off.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.unlabeled: "false"
      data.train_size: 0.02,0.05,0.1,0.2,0.5,1
      data.seed: 0,1,2
