# @package _global_
# This is the tutorial's recipe. Its code is in src/sentilab/recipes/reference.py.
defaults:
  - override /model: reference
  - override /trainer: reference
  - override /search: transformer

data:
  max_length: 256  # The tokens read of each review. The rest is cut off.
  val_size: 0      # The validation rows, as a number or a share. The tutorial holds none out.
