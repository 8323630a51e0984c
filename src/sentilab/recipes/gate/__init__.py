"""This package trains the gate of ensemble/gate.py, and makes the examples that it learns from.

A gate is a Transformer that reweighs a linear model's evidence, token by token. A token's evidence
is its contribution to the linear model's log-odds. Start with `fitting.py`.
"""
