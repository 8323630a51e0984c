"""The Trainer, and the steps that recipes build from it."""
