"""What recipes are made of: members, their training and budgets, and the ensemble of them."""
