"""This package loads texts, splits them, turns them into tokens and groups those into batches."""
