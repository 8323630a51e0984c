defaults:
  - fast

num_heads: 2
num_layers: 2
d_ff: 128
pooling: attention
embedding_std: 0.1
student: true
