"""The Trainer, its callbacks and optimisers."""
