# This is the tutorial's model. Change a value here, or on the command line: model.d_model=256
d_model: 128            # The width of each token's vector.
num_heads: 8            # The attention heads in each block. The number must divide d_model.
num_layers: 2           # The blocks in the stack.
d_ff: null              # The width inside the feed-forward. Null means 4 * d_model, here 512.
ffn: relu               # The feed-forward's activation. Others are gelu and swiglu.
positions: sinusoidal   # How the order of tokens is marked. Others are learned and rotary.
norm: post              # LayerNorm comes after each sublayer. With pre, it comes before.
pooling: mean           # A text's vector is the mean of its tokens' vectors.
attention: written      # The formula in model/attention.py runs. With fused, PyTorch's kernel does.
dropout: 0.1            # The share dropped from the embeddings and from each sublayer's output.
attention_dropout: 0.1  # The share dropped from the attention weights.
