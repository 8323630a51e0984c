# @package _global_
# This is the tutorial's own study: what do more reviews do for its model?
# It should take four to five hours on a CPU. Add data.train_size=500,1000,2000 for half an hour.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: full
      trainer.test_every_epoch: "false"
      data.test_size: "5000"
      data.train_size: 500,2000,8000,25000
      seed: 0,1,2
