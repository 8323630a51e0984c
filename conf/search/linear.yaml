space:
  steps:
    linear_cost: tag(log, interval(0.3, 4))
  trainer:
    class_weights: choice(false, true)
