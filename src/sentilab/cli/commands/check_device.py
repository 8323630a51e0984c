"""The `sentilab check-device` command checks that a device gives the same results as the CPU."""

import argparse
import platform

from sentilab.config import DEVICES
from sentilab.errors import UserError
from sentilab.utils.text import make_printable

HELP = "train, resume and predict on a device, and compare it with the CPU"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab check-device` to its parser."""
    parser.add_argument(
        "device", nargs="?", default="auto", choices=DEVICES, help="the device to check"
    )
    parser.add_argument("--devices", type=int, default=1, help="also train in this many processes")
    parser.add_argument("--recipe", action="append", help="try only this recipe")


def run(args: argparse.Namespace) -> int:
    """Print a line for each check as it finishes, and return 1 if any check failed."""
    import torch

    from sentilab.api.device_check import RECIPES, check_device
    from sentilab.utils.devices import choose_device

    if unknown := set(args.recipe or ()) - RECIPES.keys():
        raise UserError(f"--recipe {min(unknown)} is not one of: {', '.join(RECIPES)}.")
    device = choose_device(args.device).type
    name = torch.cuda.get_device_name() if device == "cuda" else platform.machine()
    print(f"{device} ({name}), torch {torch.__version__}, {platform.system()}", flush=True)
    failures = 0
    for check in check_device(device, args.recipe or [*RECIPES], args.devices):
        verdict, failures = "ok" if check.passed else "FAILED", failures + (not check.passed)
        print(
            f"{verdict:<8}{check.recipe:<11}{check.name:<13}{make_printable(check.found)}",
            flush=True,
        )
    print(f"Checks that failed: {failures}." if failures else "All checks passed.")
    return int(failures > 0)
