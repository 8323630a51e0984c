"""Python runs this as it starts each process of a test, a quarter of which would go to the GC."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)  # or the exit walks through all of torch's objects
