"""The order in which a run takes its steps.

Each module here is a pipeline, `train(context) -> model`, which `steps.pipeline` can name.
"""
