# For recipe=gpt with init_from a published GPT-2, which is far larger and has less to learn.
defaults:
  - gpt

token_budget: 100_000
batch_size: 2
lr: 5e-5
weight_decay: 0.01
