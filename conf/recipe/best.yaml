# @package _global_
# A Transformer alone, taught by linear models and pretraining. docs/recipes.md explains each step.
defaults:
  - override /model: best
  - override /trainer: best

data:
  val_size: 0.1
  unlabeled: true
  max_length: 1024
  truncation: ends
  strip_breaks: true

steps:
  topics:
    width: 256
    ngrams: 500_000
    iterations: 12
  word_vectors: true
  polarity: true
  soft_labels: true
  pretrain:
    token_budget: 45_000_000
    lr: 3e-3
    embedding_lr: 0.1
  neural_teacher:
    token_budget: 7_000_000
    lr: 1e-3
