"""This package is the Python interface to what the commands do."""
