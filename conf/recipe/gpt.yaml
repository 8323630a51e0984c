# @package _global_
# This recipe trains a causal language model, which guesses each next token.
# See docs/language-models.md.
defaults:
  - override /model: gpt
  - override /trainer: gpt
  - override /tokenizer: trained
  - override /search: transformer

task: causal_lm

data:
  val_size: 0.1
  unlabeled: true
  max_length: 512
  strip_breaks: true

tokenizer:
  byte_level: true
  lowercase: false
