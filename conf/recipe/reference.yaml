# @package _global_
# The tutorial's recipe: every row trains, on its first 256 tokens, and the last weights are kept.
defaults:
  - override /model: reference
  - override /trainer: reference
  - override /search: transformer
