defaults:
  - linear

space:
  model:
    subword_dropout: interval(0.1, 0.6)
  trainer:
    lr: tag(log, interval(2e-3, 1.2e-2))
    embedding_lr: tag(log, interval(0.3, 3))
    token_masking: interval(0, 0.3)
