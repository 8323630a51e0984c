"""This package holds small helpers that any other package may use."""
