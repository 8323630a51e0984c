# @package _global_
# This is the tutorial's small experiment, on a sample of IMDB.
defaults:
  - override /data: imdb
  - override /recipe: reference

data:
  train_size: 2000  # This many training reviews are drawn at random from IMDB's 25,000.
  test_size: 500    # This many test reviews are drawn from its other 25,000.
