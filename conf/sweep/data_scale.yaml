# @package _global_
# This sweep measures how accuracy grows with the number of labelled rows.
# Each data.seed draws different rows, and no unlabeled text is used.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.unlabeled: "false"
      data.train_size: 0.02,0.05,0.1,0.2,0.5,1
      data.seed: 0,1,2
