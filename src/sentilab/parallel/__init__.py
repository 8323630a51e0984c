"""This package lets several processes share each batch, which is known as data parallelism.

Every process draws the same batch and applies the same random augmentation. Each process then
computes the loss on its share of the rows. The shares' gradients add up to the gradient that a
single process would compute.

`sharing.py` divides the rows, and `training.py` keeps the processes' Trainers in step.
`collectives.py` passes values between the processes, and launch/workers.py starts them.
"""
