# @package _global_
# This recipe trains NBSVM, a linear baseline, on the same rows and tokens as `fast`.
defaults:
  - override /model: nbsvm
  - override /search: nbsvm

data:
  val_size: 0.1
  max_length: 1024
  truncation: ends
  strip_breaks: true
  normalise: true

steps:
  logit_adjustment: null
