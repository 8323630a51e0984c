# @package _global_
# This recipe fine-tunes a published encoder alone. It is the default with init_from=OWNER/NAME.
# See docs/pretrained.md.
defaults:
  - override /model: pretrained
  - override /trainer: pretrained
  - override /search: pretrained

init_from: auto

data:
  val_size: 0.05
  min_val_size: 20
  max_length: 256
  truncation: ends
  strip_breaks: true
  normalise: true

steps:
  logit_adjustment: null
  linear_probe: true
