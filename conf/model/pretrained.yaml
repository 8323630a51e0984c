# init_from gives the architecture.
dropout: 0.0
attention_dropout: 0.0
attention: fused
