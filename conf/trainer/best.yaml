defaults:
  - fast

token_budget: 5_000_000
lr: 2e-3
precision: native
