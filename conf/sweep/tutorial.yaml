# @package _global_
# This is the tutorial's own study of how much its model gains from more reviews.
# It should take four to five hours on a CPU.
# With data.train_size=500,1000,2000, it takes about half an hour.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: full
      trainer.test_every_epoch: "false"
      data.test_size: "5000"
      data.train_size: 500,2000,8000,25000
      seed: 0,1,2
