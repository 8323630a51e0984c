# @package _global_
# This recipe trains a masked language model, which guesses hidden tokens.
# See docs/language-models.md.
defaults:
  - override /model: mlm
  - override /trainer: mlm
  - override /tokenizer: trained
  - override /search: transformer

task: masked_lm

data:
  val_size: 0.1
  unlabeled: true
  max_length: 1024
  strip_breaks: true
  normalise: true

tokenizer:
  byte_level: true
