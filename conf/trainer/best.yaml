defaults:
  - fast

token_budget: 22_000_000
lr: 1e-3
