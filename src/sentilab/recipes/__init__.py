"""A recipe is a function that fits a model to training data. None is handed a test row.

Start with `reference.py`, the tutorial's recipe, which needs only the core. `registry.py` lists
the others, and `steps/` holds what they share. A file in conf/recipe/ gives a recipe its settings.
"""
