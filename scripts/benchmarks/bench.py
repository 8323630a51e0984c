"""This script remakes a table or a plot of the docs.

It needs `pip install ".[bench]"`, and Linux or macOS. Measurements are cached in
outputs/published/, so a second call reuses them until the code or a library changes.
"""

import argparse
import inspect
from pathlib import Path

import ablations
import commands
import deployment
import few_labels
import gpu
import imdb
import ladder
import other_tasks
import suite
import transfer
import tutorial

TABLES = {
    "suite": suite.suite,
    "few-labels": few_labels.few_labels,
    "rare-classes": suite.rare_classes,
    "other-tasks": other_tasks.other_tasks,
    "search": suite.search,
    "rejection": suite.rejection,
    "audit": suite.audit,
    "imdb": imdb.imdb,
    "cascade": imdb.cascade,
    "data-scale": imdb.data_scale,
    "ladder": ladder.ladder,
    "reproduce": tutorial.reproduce,
    "speed": tutorial.speed,
    "ablations": ablations.suite_ablations,
    "ablations-imdb": ablations.imdb_ablations,
    "designs": ablations.designs,
    "published": transfer.published_models,
    "updating": transfer.update_accuracy,
    "pretraining": transfer.pretraining_gain,
    "predicting": deployment.prediction_speed,
    "serving": deployment.serving_speed,
    "scaling": deployment.scaling_cost,
    "gpu": gpu.gpu,
    "commands": commands.commands,
}
# Each parameter of a table's function becomes an argument, with these argparse options.
ARGUMENTS = {
    "folder": {"type": Path, "help": "a subfolder for each set, with train.csv and test.csv"},
    "sets": {"nargs": "+", "help": "subfolders, by name or pattern"},
    "source": {"help": "the subfolder that the model trains on"},
    "models": {"nargs": "+", "help": "measure only these"},
    "overrides": {"nargs": "+", "metavar": "KEY=VALUE", "help": "settings for every run"},
    "seeds": {"type": int, "help": "runs for each cell"},
    "jobs": {"type": int, "help": "runs at a time"},
    "rows": {"type": int, "help": "the number of rows to sample"},
    "sizes": {"type": int, "nargs": "+", "help": "numbers of labels"},
    "scale": {"type": float, "help": "multiplies every number of rows"},
    "sentences": {"type": Path, "help": "a labelled file that no model trains on, such as SST-2's"},
    "plot": {"type": Path, "help": "the file to write the plot to"},
    "encoder": {"help": "the hub id of the encoder"},
    "steps": {"type": int, "help": "the most training steps"},
    "trials": {"type": int, "help": "the number of trials in each search"},
    "minutes": {"type": float, "help": "pretraining time, in place of each recipe's budget"},
    "rounds": {"type": int, "help": "how often each timing is repeated"},
    "seconds": {"type": int, "help": "the duration of each load test"},
}


def build_parser() -> argparse.ArgumentParser:
    """Return a parser with a subcommand for each table, whose help is the function's docstring."""
    parser = argparse.ArgumentParser(description=__doc__)
    tables = parser.add_subparsers(dest="table", metavar="TABLE", required=True)
    for name, table in TABLES.items():
        command = tables.add_parser(
            name,
            help=table.__doc__.splitlines()[0],
            description=table.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        for key, parameter in inspect.signature(table).parameters.items():
            if parameter.default is parameter.empty:
                command.add_argument(key, **ARGUMENTS[key])
            else:
                command.add_argument(f"--{key}", default=parameter.default, **ARGUMENTS[key])
    return parser


if __name__ == "__main__":
    arguments = vars(build_parser().parse_args())
    TABLES[arguments.pop("table")](**arguments)
