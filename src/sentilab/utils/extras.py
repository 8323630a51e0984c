"""The optional dependencies, and what to tell a user who lacks them."""

from importlib.util import find_spec

from sentilab.errors import UserError

MODULES = {"onnx": ("onnx", "onnxscript", "onnxruntime"), "slurm": ("submitit",)}
MODULES |= {"serve": ("fastapi", "uvicorn")}


def require(extra: str, *only: str) -> None:
    if not all(map(find_spec, only or MODULES[extra])):
        raise UserError(
            f'This needs the {extra} extra. In the checkout: pip install ".[{extra}]". '
            f'From a wheel or a git URL: pip install "sentilab[{extra}] @ URL".'
        )
