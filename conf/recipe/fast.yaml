# @package _global_
defaults:
  - override /model: fast
  - override /trainer: fast

data:
  val_size: 0.1
  unlabeled: true
  max_length: 1024
  truncation: ends
  strip_breaks: true
