# @package _global_
# This recipe trains only the linear part of `fast`, which is SVMs on word and character n-grams.
defaults:
  - override /model: linear
  - override /search: linear

data:
  val_size: 0.1
  unlabeled: true
  max_length: 1024
  truncation: ends
  strip_breaks: true
  normalise: true

steps:
  logit_adjustment: null
  topics:
    width: 128
    ngrams: 500_000
    iterations: 6
    rounds: 1
  refit: true
  matrix_scaling: true
