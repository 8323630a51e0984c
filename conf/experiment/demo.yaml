# @package _global_
# This experiment needs no download. It learns a vocabulary from synthetic reviews.
defaults:
  - override /data: demo
  - override /tokenizer: trained

data:
  train_size: 5000
  test_size: 500
