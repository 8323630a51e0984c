"""Training the gate of ensemble/gate.py, and the rows that it learns from. Start with `fitting`."""
