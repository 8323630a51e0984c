defaults:
  - linear

space:
  trainer:
    lr: tag(log, interval(2e-3, 1.2e-2))
    embedding_lr: tag(log, interval(0.3, 3))
    token_masking: interval(0, 0.3)
