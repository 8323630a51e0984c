"""This package lets a run start from a parent, which is the model that `init_from` names.

The parent comes from an earlier run or is a published model. The new run is its child. A child that
keeps the parent's task and classes is called an update.

`model.py` makes the parent the starting point of a recipe. `replay.py` chooses old rows for an
update to train on again. `comparison.py` relates the parent's classes and score to the new data.
"""
