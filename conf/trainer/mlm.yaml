defaults:
  - gpt

token_budget: 42_000_000
batch_size: 16
token_masking: 0.2
