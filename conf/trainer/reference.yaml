# This is the tutorial's training. Change a value here, or on the command line: trainer.lr=3e-4
epochs: 12              # Training makes this many passes over the reviews.
batch_size: 16          # Each optimiser step learns from this many reviews.
optimizer: adam         # Others are muon, and adamw, which differs only with a weight_decay.
lr: 1e-4                # This is the learning rate.
schedule: constant      # The learning rate stays as it is. With linear or cosine, it falls to 0.
device: auto            # A CUDA GPU is used if there is one. Others are cpu, cuda and mps.
test_every_epoch: true  # The test accuracy is shown after each epoch. It decides nothing.
