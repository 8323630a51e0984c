# The architecture comes from the model that init_from names.
dropout: 0.0
attention_dropout: 0.0
attention: fused
