"""The Transformer, from its smallest parts up.

Read in this order: positions, embedding, attention, feed_forward, block, encoder, and then its
two heads, classifier and language_model. `layout` says which tokens attend to which, and `packed`,
`cache`, `head_loss` and `dropout` make it all run faster.

Shapes: B texts, L tokens in the longest, N tokens in all, D model width, H heads, V vocabulary.
"""
