# @package _global_
# This recipe trains an existing Transformer on the labels. It is the usual default with init_from.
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
