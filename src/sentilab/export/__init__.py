"""This package exports a model for ONNX or for transformers, to predict without sentilab.

Start with `exporting.py`. `inference/` runs an ONNX export once it has been written.
"""
