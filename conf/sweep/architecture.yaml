# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      recipe: transformer
      data.val_size: "0.1"
      # Unscaled, this recipe's small embeddings would be drowned by sinusoidal positions.
      model.scale_embeddings: "true"
      model.positions: sinusoidal,learned,rotary,relative
      model.norm: post,pre
      model.ffn: relu,gelu,swiglu
