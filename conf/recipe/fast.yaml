# @package _global_
# Minutes on a laptop. docs/recipes.md explains each step.
defaults:
  - override /model: fast
  - override /trainer: fast

data:
  val_size: 0.1
  unlabeled: true
  max_length: 1024
  truncation: ends
  strip_breaks: true

steps:
  topics:
    width: 128
  word_vectors: true
  polarity: true
  soft_labels: true
