# This small decoder has LLaMA's blocks (Touvron et al. 2023). Use it with recipe=gpt.
defaults:
  - gpt

norm_type: rms
positions: rotary
ffn: swiglu
d_ff: 344  # SwiGLU has three matrices, so two thirds of the usual width give as many weights.
kv_heads: 2
bias: false
