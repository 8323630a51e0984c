"""The Trainer runs the training loop. Callbacks add checkpoints, TensorBoard and early stopping."""
