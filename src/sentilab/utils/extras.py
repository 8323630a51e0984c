"""This module checks for optional dependencies, and tells the user how to install them."""

from importlib.util import find_spec

from sentilab.errors import UserError

MODULES = {"onnx": ("onnx", "onnxscript", "onnxruntime"), "slurm": ("submitit",)}
MODULES |= {"serve": ("fastapi", "prometheus_client", "uvicorn")}
MODULES |= {"mlflow": ("mlflow",), "wandb": ("wandb",)}


def require(extra: str, *only: str) -> None:
    """Raise UserError, with the command to install an extra, if one of its modules is missing.

    If `only` names some modules, just those are checked.
    """
    if not all(map(find_spec, only or MODULES[extra])):
        raise UserError(
            f'This needs the {extra} extra. In the checkout: pip install ".[{extra}]". '
            f'From a wheel or a git URL: pip install "sentilab[{extra}] @ URL".'
        )
