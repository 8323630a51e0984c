"""These are the commands of the small installation in deploy/, which has few of the libraries.

A command that needs a missing library says how to get it, and prints no traceback.
"""

import sys
from collections.abc import Callable

from sentilab.cli import main, predict

FILE_LIBRARIES = "filelock", "huggingface_hub", "openpyxl", "pyarrow"


def run_predict() -> int:
    """Run `predict`, and return its exit code."""
    return _run(predict.main)


def run_sentilab() -> int:
    """Run `sentilab`, and return its exit code."""
    return _run(main.main)


def _run(command: Callable[[], int]) -> int:
    """Run a command. If it lacks a library, name the installation that has the library."""
    try:
        return command()
    except ModuleNotFoundError as error:
        library = str(error.name).partition(".")[0]
        target = '"./deploy[files]"' if library in FILE_LIBRARIES else "."
        sys.exit(
            f"error: This needs {library}, which the small installation leaves out. "
            f"In the checkout, run: pip install {target}"
        )
