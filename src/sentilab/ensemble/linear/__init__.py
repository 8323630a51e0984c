"""Fitting what needs no Trainer: n-gram counts, LSA, SVMs, regressions and stacking."""
