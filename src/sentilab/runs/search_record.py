"""search.json: what a search was asked to do, and how each trial went."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sentilab.config import Config, from_dict
from sentilab.config.schema import SearchConfig
from sentilab.metrics import METRICS, formatted, merit
from sentilab.runs.formats import as_json, reading_json
from sentilab.runs.portable_paths import located, portable
from sentilab.utils.files import write_atomically
from sentilab.utils.text import counted


@dataclass
class Trial:
    values: dict[str, Any]  # by key; those of the first are the defaults, as it used them
    state: str = "running"  # or finished, pruned, failed
    score: float | None = None  # on validation rows
    loss: float | None = None
    curve: list[list[float]] = field(default_factory=list)  # per cent of its training, and score
    seconds: float = 0.0
    accuracy: float | None = None

    def cell(self, metric: str) -> str:
        if self.score is None:
            return self.state
        if metric == "accuracy" or self.accuracy is None:
            return formatted(metric, self.score)
        return f"{formatted(metric, self.score)} (accuracy {formatted('accuracy', self.accuracy)})"


@dataclass
class SearchRecord:
    config: Config  # of the first trial
    overrides: list[str]
    choices: dict[str, str]
    search: SearchConfig  # its space is flat, as in {"trainer.lr": "interval(0.001, 0.01)"}
    metric: str
    trials: list[Trial] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)
    winner: int | None = None  # the trial that has been handed on to be tested
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.

    def best(self) -> int:
        """The loss settles a draw, and then the earlier trial wins."""
        ranks = {
            number: (merit(self.metric, trial.score), -(trial.loss or 0))
            for number, trial in enumerate(self.trials)
            if trial.score is not None
        }
        return max(ranks, key=ranks.__getitem__)

    def outcome(self) -> str:
        best, count = self.best(), len(self.trials)
        pruned = sum(trial.state == "pruned" for trial in self.trials)
        winner, default = (self.trials[number].cell(self.metric) for number in (best, 0))
        opening, name = f"{counted(count, 'trial')}, {pruned} pruned.", METRICS[self.metric].name
        if best == 0:
            return f"{opening} None beat the default's validation {name} of {winner}."
        return (
            f"{opening} Trial {best} has a validation {name} of {winner}, and the "
            f"default {default}. Part of that gain is luck."
        )

    def write(self, path: Path) -> None:
        write_atomically(path, as_json("search", portable(asdict(self), path.parent)))

    @classmethod
    def read(cls, path: Path) -> "SearchRecord":
        with reading_json("search", path) as stored:
            trials = [Trial(**trial) for trial in stored["trials"]]
            return from_dict(cls, located(stored, path.parent) | {"trials": trials})
