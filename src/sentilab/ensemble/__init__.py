"""An ensemble joins linear models and Transformers into the classifier that a run saves.

Start with `ensemble.py`. `wide.py` and `nbsvm.py` are the linear members, and `linear/` fits them.
`gate.py` lets a Transformer reweigh a linear member, and `cascade.py` skips a costly member.
"""
