# @package _global_
# This recipe is `fast` with wider LSA vectors, a deeper Transformer, a pretraining stage and a
# second Transformer, called the student. See docs/recipes.md.
defaults:
  - fast
  - override /model: best
  - override /trainer: best

steps:
  topics:
    width: 256
    ngrams: 1_600_000
  sentences: 4
  pretrain:
    token_budget: 36_000_000
    lr: 3e-3
    embedding_lr: 0.1
    embedding_eps: 1e-4
  student:
    token_budget: 22_000_000
    embedding_lr: 0.05
    embedding_eps: 1e-4
    token_masking: 0.1
