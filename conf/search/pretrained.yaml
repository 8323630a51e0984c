space:
  trainer:
    lr: tag(log, interval(2e-5, 3e-4))
    frozen: choice(0.25, 0.5, 0.75)
    label_smoothing: choice(0, 0.1)
