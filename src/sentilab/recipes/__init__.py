"""This package holds the recipes. A recipe is a function that fits a model to training data.

A recipe is never handed a test row. Start with `reference.py`, the tutorial's recipe, which needs
only the core. `registry.py` lists the other recipes, and `stages/` holds the stages that they
share. A file in conf/recipe/ gives a recipe its settings.
"""
