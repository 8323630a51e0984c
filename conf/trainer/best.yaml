defaults:
  - fast

token_budget: 4_500_000
lr: 2e-3
embedding_lr: 0.05
embedding_eps: 1e-4
precision: native
