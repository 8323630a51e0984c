"""This package serves a model's predictions over HTTP."""
