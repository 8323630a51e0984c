"""This package has one module for each subcommand of `sentilab`.

Each module defines a HELP line, `add_arguments(parser)` and `run(args)`. Slow imports, such as
torch, stay inside functions so that `sentilab --help` is quick.
"""
