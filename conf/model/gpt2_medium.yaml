# This model has 355M parameters with tokenizer=gpt2 and data.max_length=1024.
defaults:
  - gpt

d_model: 1024
num_heads: 16
num_layers: 24
embedding_std: 0.02
