# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.val_size: "0.1"
      trainer.lr: 3e-5,1e-4,3e-4,1e-3,3e-3,1e-2
