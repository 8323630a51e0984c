"""What a run leaves on disk: its model, its checkpoints and its result."""
