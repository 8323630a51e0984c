"""This package reads and writes what a training run leaves on disk.

A run folder holds the run's model, its checkpoints and its result. Start with `folder.py`.
"""
