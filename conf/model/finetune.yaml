# init_from replaces the architecture. Dropout, and a language model's pooling, stay as set here.
defaults:
  - mlm

pooling: attention
dropout: 0.1
