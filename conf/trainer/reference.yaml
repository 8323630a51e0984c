# This is the tutorial's training. Change a value here, or on the command line: trainer.lr=3e-4
epochs: 12              # The passes over the training reviews.
batch_size: 16          # The reviews in each optimiser step.
optimizer: adam         # The other choice, adamw, differs only with a weight_decay.
lr: 1e-4                # The learning rate.
schedule: constant      # The learning rate stays as it is. With linear or cosine, it falls to 0.
device: auto            # A CUDA GPU if there is one, else the CPU. Others are cpu, cuda and mps.
test_every_epoch: true  # The test accuracy is shown after each epoch. It decides nothing.
