defaults:
  - linear

space:
  steps:
    linear_cost: tag(log, interval(0.03, 30))
