# The tutorial's training is the default in schema.py: Adam at 1e-4, 12 epochs, batches of 16.
test_every_epoch: true
