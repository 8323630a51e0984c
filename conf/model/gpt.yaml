# This is a decoder-only stack with GPT-2's design, small enough for a laptop.
causal: true
d_model: 128
num_heads: 4
num_layers: 3
positions: learned
norm: pre
ffn: gelu
embedding_std: 0.08
dropout: 0.0
attention_dropout: 0.0
attention: fused
