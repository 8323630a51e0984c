defaults:
  - gpt

token_budget: 40_000_000
batch_size: 16
token_masking: 0.3
