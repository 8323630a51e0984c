# @package _global_
# This is the tutorial's large experiment, on all of IMDB.
defaults:
  - override /data: imdb
  - override /recipe: reference

data:
  train_size: null  # The reviews to train on. Null takes all 25,000.
  test_size: null   # The reviews to test on. Null takes all 25,000.
