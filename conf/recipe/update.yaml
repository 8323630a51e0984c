# @package _global_
# This recipe is the default when init_from names a `fast` run. Its learning rates are lower, so
# that the Transformer forgets less.
defaults:
  - fast
  - override /search: update

trainer:
  lr: 1e-3
  embedding_lr: 0.2
