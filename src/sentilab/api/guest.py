"""Training inside someone else's program, which gets its process back as it was."""

import logging
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sentilab.utils.devices import own_generators
from sentilab.utils.progress import QUIET, Notices

_ONE_AT_A_TIME = threading.RLock()  # torch's generators and threads belong to the whole process


@contextmanager
def as_guest(verbose: bool) -> Iterator[None]:
    """Notices and bars go to stderr; without `verbose`, only warnings do."""
    logger = logging.getLogger("sentilab")
    with _ONE_AT_A_TIME, own_generators():
        theirs = logger.level, logger.propagate, logger.handlers
        environment, quiet = dict(os.environ), QUIET.set(not verbose)
        generators = random.getstate(), np.random.get_state()  # libraries draw from them
        others = [handler for handler in logger.handlers if not isinstance(handler, Notices)]
        logger.handlers = [*others, Notices(logging.INFO if verbose else logging.WARNING)]
        logger.propagate = False
        logger.setLevel(logging.INFO)  # train.log gets every notice
        try:
            yield
        finally:
            level, logger.propagate, logger.handlers = theirs
            logger.setLevel(level)
            QUIET.reset(quiet)
            random.setstate(generators[0])
            np.random.set_state(generators[1])
            for name in os.environ.keys() - environment.keys():  # as libraries set on import
                del os.environ[name]
