"""The Transformer of "Attention Is All You Need" (Vaswani et al. 2017), from its smallest parts up.

Read in this order: positions, embedding, attention, feed_forward, block, transformer, pooling and
heads. Every recipe trains and predicts with these modules, so a change to one shows in the result.
`layouts` and `packing` arrange a batch's tokens, and can wait for a second reading.

`wide` and `linear` are linear models on n-grams, and `gate` is how a Transformer reweighs one.
`ensemble` joins such members into the model that a run saves.
Other designs are in experts, state_space and encoder_decoder.

Shapes: B texts, L tokens in the longest, D model width, H heads of width d_k, V vocabulary.
A mask is [B, L], and True on real tokens. `...` stands for a layout's own shape, such as [B, L].
"""
