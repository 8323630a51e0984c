defaults:
  - fast

num_heads: 4
