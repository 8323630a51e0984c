"""This package holds the commands, which parse arguments, call the library and print results."""
