# recipe=gpt uses these settings when init_from names a published GPT-2.
# That model is far larger than ours, and has less to learn.
defaults:
  - gpt

token_budget: 100_000
batch_size: 2
lr: 5e-5
weight_decay: 0.01
