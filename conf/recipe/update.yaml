# @package _global_
# The default with init_from a `fast` run: gentler steps, so that its Transformer forgets less.
defaults:
  - fast
  - override /search: update

trainer:
  lr: 1e-3
  embedding_lr: 0.2
