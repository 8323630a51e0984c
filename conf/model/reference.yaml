# This is the tutorial's model. Change a value here, or on the command line: model.d_model=256
d_model: 128            # Each token's vector has this width.
num_heads: 8            # Each block has this many attention heads. The number must divide d_model.
num_layers: 2           # The stack has this many blocks.
d_ff: null              # This is the feed-forward's width. Null means 4 * d_model, here 512.
ffn: relu               # This is the feed-forward's activation. Others are gelu and swiglu.
positions: sinusoidal   # This marks the order of the tokens. Others are learned and rotary.
norm: post              # LayerNorm comes after each sublayer. With pre, it comes before.
pooling: mean           # A text's vector is the mean of its tokens' vectors.
attention: written      # The formula in model/attention.py runs. With fused, PyTorch's kernel does.
dropout: 0.1            # This share of the embeddings and of each sublayer's output is dropped.
attention_dropout: 0.1  # This share of the attention weights is dropped.
