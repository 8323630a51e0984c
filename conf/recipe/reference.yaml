# @package _global_
# This is the tutorial's recipe. Its code is in src/sentilab/recipes/reference.py.
defaults:
  - override /model: reference
  - override /trainer: reference
  - override /search: transformer

data:
  max_length: 256  # A longer review is cut to this many tokens.
  val_size: 0      # This number or share of the rows validates. The tutorial holds none out.
