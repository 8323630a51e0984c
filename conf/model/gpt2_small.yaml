# This model has 124M parameters with tokenizer=gpt2 and data.max_length=1024.
defaults:
  - gpt

d_model: 768
num_heads: 12
num_layers: 12
embedding_std: 0.02
