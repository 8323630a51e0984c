"""The Transformer, from its smallest parts up.

Read in this order: positions, embedding, attention, feed_forward, block, encoder, classifier.
`layout`, `packed` and `dropout` decide where tokens sit in memory and how fast it all runs.

Shapes: B texts, L tokens in the longest, N tokens in all, D model width, H heads.
"""
