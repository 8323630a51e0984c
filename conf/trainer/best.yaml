defaults:
  - fast

token_budget: 22_000_000
lr: 1e-3
embedding_lr: 0.02
token_masking: 0.1
