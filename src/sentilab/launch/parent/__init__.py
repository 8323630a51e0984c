"""This package adapts a new run's config to its parent, the model that `init_from` names.

`choice.py` finds the parent, and `inheritance.py` copies the settings that its weights depend on.
recipes/parent/ loads the weights once training starts.
"""
