# @package _global_
# `fast`, with wider topics, pretraining and a second teacher. docs/recipes.md explains each step.
defaults:
  - fast
  - override /model: best
  - override /trainer: best

steps:
  topics:
    width: 256
    ngrams: 500_000
    iterations: 12
  pretrain:
    token_budget: 45_000_000
    lr: 3e-3
    embedding_lr: 0.1
  neural_teacher:
    token_budget: 7_000_000
    lr: 1e-3
