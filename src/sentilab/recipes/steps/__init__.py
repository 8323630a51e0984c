"""What recipes are made of: teachers, warm starts, pretraining, budgets, and the run's context."""
