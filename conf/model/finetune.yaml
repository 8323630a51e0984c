# The architecture comes from the model that init_from names. The dropout below always applies.
# The pooling applies if that model is a language model, which has no pooling.
defaults:
  - mlm

pooling: attention
dropout: 0.1
