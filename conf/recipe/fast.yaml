# @package _global_
# This recipe combines a linear model and a small Transformer. docs/recipes.md explains each stage.
defaults:
  - linear
  - override /model: fast
  - override /trainer: fast
  - override /search: fast

steps:
  sentences: 5
  synthetic: 8
  subwords: true
