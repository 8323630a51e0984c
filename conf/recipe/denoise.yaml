# @package _global_
# This recipe trains an encoder-decoder to write out the spans that were cut from a text.
# See docs/language-models.md.
defaults:
  - mlm

task: denoising

data:
  max_length: 64

trainer:
  token_budget: 30_000_000
  batch_size: 64
