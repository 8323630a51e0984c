# @package _global_
# Synthetic reviews and a vocabulary trained on the spot: nothing to download.
defaults:
  - override /data: demo
  - override /tokenizer: trained

data:
  train_size: 5000
  test_size: 500
