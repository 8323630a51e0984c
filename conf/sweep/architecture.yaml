# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      recipe: transformer
      data.val_size: "0.1"
      # Sinusoidal positions would drown this recipe's small embeddings, so null scales them up.
      # The other kinds of position do a little better unscaled, so null leaves them unscaled.
      model.scale_embeddings: "null"
      model.positions: sinusoidal,learned,rotary,relative
      model.norm: post,pre
      model.ffn: relu,gelu,swiglu
