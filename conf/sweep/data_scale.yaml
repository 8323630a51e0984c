# @package _global_
# What do more labels buy? Unlabeled text is off, so that only the labels vary.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.unlabeled: "false"
      data.train_size: 500,1000,2000,5000,10000,25000
      seed: 0,1,2
