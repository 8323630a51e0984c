"""These modules put a saved model to use: they predict, explain and generate."""
