# This sends each run to Weights & Biases. docs/tracking.md lists the other logger.* keys.
tracker: wandb
