# @package _global_
defaults:
  - override /data: imdb
  - override /recipe: reference

data:
  train_size: 2000
  test_size: 500
