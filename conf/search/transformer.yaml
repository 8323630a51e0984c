space:
  model:
    dropout: interval(0, 0.3)
  trainer:
    lr: tag(log, interval(3e-5, 6e-3))
    warmup: interval(0, 0.2)
