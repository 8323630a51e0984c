"""Training the gate of model/gate.py, and the rows that it learns from. Start with `fitting`."""
