"""An export is a folder that predicts without sentilab: with ONNX, or with transformers.

Start with `exporting.py`. `inference/` runs an ONNX export once it has been written.
"""
