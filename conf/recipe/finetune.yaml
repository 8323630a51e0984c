# @package _global_
# The default with init_from: plain training on the labels.
defaults:
  - override /model: finetune
  - override /trainer: finetune
  - override /search: transformer

data:
  val_size: 0.1
  max_length: 1024
  truncation: ends
  strip_breaks: true
  normalise: true

steps:
  logit_adjustment: null
