"""This package guards the use of a user's own classes, such as `model.pooling=my_blocks.Pooling`.

The core only imports and builds such a class, in model/custom_blocks.py. Here, `checks.py` tries
the class before training, and `ignored_settings.py` finds the settings that it ignores.
`permission.py` keeps a stored model from importing a class that the user has not allowed.
"""
