# @package _global_
# This is the tutorial's small experiment, on a sample of IMDB.
defaults:
  - override /data: imdb
  - override /recipe: reference

data:
  train_size: 2000  # The reviews to train on, drawn at random from IMDB's 25,000.
  test_size: 500    # The reviews to test on, drawn from its other 25,000.
