"""This package fits the models that need no Trainer: LSA, SVMs, regressions and stacking."""
