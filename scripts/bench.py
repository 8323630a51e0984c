"""Remake a table or a figure of the docs.

It needs `pip install ".[bench]"`, and Linux or macOS. Measurements are kept in outputs/published/,
so a second call goes on from there until the code or a library changes.
"""

import argparse
import inspect
from pathlib import Path

import ablations
import deployment
import imdb
import ladder
import other_tasks
import suite
import transfer
import tutorial

TABLES = {
    "suite": suite.suite,
    "few-labels": suite.few_labels,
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
    "ablations": ablations.on_the_suite,
    "ablations-imdb": ablations.on_imdb,
    "designs": ablations.designs,
    "published": transfer.published,
    "updating": transfer.updating,
    "pretraining": transfer.pretraining,
    "predicting": deployment.predicting,
    "serving": deployment.serving,
    "scaling": deployment.scaling,
}
# A table's arguments are its function's parameters, with their defaults.
ARGUMENTS = {
    "folder": {"type": Path, "help": "a subfolder for each set, with train.csv and test.csv"},
    "sets": {"nargs": "+", "help": "subfolders, by name or pattern"},
    "source": {"help": "the subfolder that the model trains on"},
    "models": {"nargs": "+", "help": "measure only these"},
    "overrides": {"nargs": "+", "metavar": "KEY=VALUE", "help": "for every run of `train`"},
    "seeds": {"type": int, "help": "runs for each cell"},
    "jobs": {"type": int, "help": "runs at a time"},
    "rows": {"type": int, "help": "use a sample of so many rows"},
    "sizes": {"type": int, "nargs": "+", "help": "numbers of labels"},
    "scale": {"type": float, "help": "multiplies every number of rows"},
    "sentences": {"type": Path, "help": "a labelled file that no model trains on, as SST-2's"},
    "plot": {"type": Path, "help": "where the figure goes"},
    "encoder": {"help": "a hub id"},
    "steps": {"type": int, "help": "SetFit stops after so many"},
    "trials": {"type": int, "help": "of each search"},
    "minutes": {"type": float, "help": "of pretraining; without it, each has its own budget"},
    "rounds": {"type": int, "help": "timings, taken in turn"},
    "seconds": {"type": int, "help": "of each load"},
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="table", metavar="TABLE", required=True)
    for name, table in TABLES.items():
        command = commands.add_parser(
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
