# @package _global_
# This is the tutorial's large experiment, on all of IMDB.
defaults:
  - override /data: imdb
  - override /recipe: reference

data:
  train_size: null  # This many reviews are trained on. Null takes all 25,000.
  test_size: null   # This many reviews are tested on. Null takes all 25,000.
