# @package _global_
# All 25,000 training and 25,000 test reviews.
defaults:
  - override /data: imdb
  - override /recipe: reference
