"""The Transformer of "Attention Is All You Need" (Vaswani et al. 2017), from its smallest parts up.

Read in this order: positions, embedding, attention, feed_forward, block, transformer, pooling and
heads. These define the model, on a padded batch. `fast/` computes the same numbers with less work.
Then `wide` is the linear model on n-grams, and `gate` is how a Transformer reweighs it.
Other designs are in experts, state_space and encoder_decoder; `parts` chooses among them.

Shapes: B texts, L tokens in the longest, D model width, H heads of width d_k, V vocabulary.
A mask is [B, L], and True on real tokens.
"""
