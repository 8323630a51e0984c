"""Tuned versions of the plain model's parts. Tests hold them to the same numbers.

`packed` skips the padding, `cache` the tokens that generation has seen, and `head_loss` a language
model's largest tensor. `stack` and `heads` are the model that uses them. N is a batch's tokens.
"""
