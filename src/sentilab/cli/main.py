"""This module is the `sentilab` command, which hands its arguments to a subcommand."""

import argparse
import sys
from importlib.metadata import version

from sentilab.cli.commands import (
    audit,
    check_device,
    compare,
    evaluate,
    export,
    generate,
    inspect,
    probe,
    report,
    runs,
    serve,
)
from sentilab.cli.console import add_trust_flags, run_command

COMMANDS = {
    "inspect": inspect,
    "audit": audit,
    "runs": runs,
    "evaluate": evaluate,
    "compare": compare,
    "probe": probe,
    "report": report,
    "generate": generate,
    "export": export,
    "serve": serve,
    "check-device": check_device,
}


def main(arguments: list[str] | None = None) -> int:
    """Run the subcommand that the arguments name, and return its exit code."""
    words = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        "sentilab",
        description="Look into data, and use finished runs. See also `train` and `predict`.",
    )
    parser.add_argument("--version", action="version", version=version("sentilab"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.HELP, description=module.HELP)
        module.add_arguments(subparser)
        if module not in (check_device, runs):
            add_trust_flags(subparser)
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words)  # This prints the help, the version or an error, and exits.
    subparser = subparsers.choices[words[0]]
    args = (subparser.parse_args if "--" in words else subparser.parse_intermixed_args)(words[1:])
    # `inspect` previews training, so its advice names the config keys that `train` takes.
    return run_command(lambda: COMMANDS[words[0]].run(args), args, flags=words[0] != "inspect")


if __name__ == "__main__":
    sys.exit(main())
