# @package _global_
# A linear model and a small Transformer, mixed. docs/recipes.md explains each step.
defaults:
  - linear
  - override /model: fast
  - override /trainer: fast
  - override /search: fast

steps:
  sentences: 5
  synthetic: 8
