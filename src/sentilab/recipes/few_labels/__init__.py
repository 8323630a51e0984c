"""This package is what `recipe=pretrained` does when there are few labels, or none.

A published encoder puts a class's name near the texts of that class, so each name serves as a
first example. The unlabeled texts then show where the classes really lie.

Start with `fitting.py`. `names.py` turns the classes' names into texts, and `clustering.py` fits
the encoder's head.
"""
