"""This package loads published models, such as BERT and GPT-2, into our own Transformer.

`source.py` reads a model's config, `families.py` maps its names to ours, and `weights.py` loads its
weights and tokenizer. `sentence_modules.py` maps our heads to the layers of sentence-transformers.
"""
