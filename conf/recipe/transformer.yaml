# @package _global_
# This recipe trains a Transformer alone, from scratch. docs/ladder.md explains each setting.
defaults:
  - override /model: transformer
  - override /trainer: transformer
  - override /search: transformer

data:
  val_size: 0.1
  max_length: 1024
  truncation: ends
  strip_breaks: true
  normalise: true

steps:
  logit_adjustment: null
