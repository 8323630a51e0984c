"""This package joins linear models and Transformers into the classifier that a run saves.

Start with `ensemble.py`. `wide.py` and `nbsvm.py` define the linear members, and `linear/` fits
them. `gate.py` lets a Transformer reweigh a linear member. `cascade.py` skips a costly member on
the texts that do not need it.
"""
