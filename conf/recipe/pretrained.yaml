# @package _global_
# This recipe is a cascade: a published encoder reads the texts that the linear model is unsure of.
# See docs/pretrained.md.
defaults:
  - linear
  - override /model: cascade
  - override /trainer: pretrained
  - override /search: pretrained

init_from: auto

data:
  val_size: 0.05
  min_val_size: 20

steps:
  linear_probe: true
  few_labels: true
