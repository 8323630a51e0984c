defaults:
  - fast

space:
  trainer:
    lr: tag(log, interval(3e-4, 5e-3))
    embedding_lr: tag(log, interval(0.05, 1))
