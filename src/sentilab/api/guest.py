"""This module lets sentilab train inside another program without changing that program's state."""

import logging
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sentilab.utils.devices import preserve_random_state
from sentilab.utils.progress import QUIET, NoticeHandler

# torch's random generators and threads belong to the whole process, so calls take turns.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def preserve_host_state(verbose: bool) -> Iterator[None]:
    """Set up logging for a run, and restore the host program's global state afterwards.

    Notices and progress bars go to stderr. Without `verbose`, only warnings do. On exit, the logger
    and the random generators are restored, and new environment variables are removed.
    """
    logger = logging.getLogger("sentilab")
    with _ONE_AT_A_TIME, preserve_random_state():
        host_logging = logger.level, logger.propagate, logger.handlers
        environment, quiet = dict(os.environ), QUIET.set(not verbose)
        # Some libraries draw from these global generators.
        generators = random.getstate(), np.random.get_state()
        others = [handler for handler in logger.handlers if not isinstance(handler, NoticeHandler)]
        logger.handlers = [*others, NoticeHandler(logging.INFO if verbose else logging.WARNING)]
        logger.propagate = False
        logger.setLevel(logging.INFO)  # train.log gets every notice, even without `verbose`.
        try:
            yield
        finally:
            level, logger.propagate, logger.handlers = host_logging
            logger.setLevel(level)
            QUIET.reset(quiet)
            random.setstate(generators[0])
            np.random.set_state(generators[1])
            # Some libraries set these on import.
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
