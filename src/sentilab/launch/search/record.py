"""This module reads and writes search.json, the record of a hyperparameter search."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sentilab.config import Config, from_dict
from sentilab.config.schema import SearchConfig
from sentilab.metrics import METRICS, formatted, merit
from sentilab.runs.formats import as_json, open_stored_json
from sentilab.runs.portable_paths import with_absolute_paths, with_relative_paths
from sentilab.utils.files import write_atomically
from sentilab.utils.text import format_count


@dataclass
class Trial:
    """A Trial holds one set of hyperparameters that a search tried, and its scores."""

    # The values are listed by config key. Trial 0 has the defaults, as that trial resolved them.
    values: dict[str, Any]
    state: str = "running"  # The other states are finished, pruned and failed.
    score: float | None = None  # The score and the loss are measured on validation rows.
    loss: float | None = None
    # Each point of the curve is [percentage of the training done, validation score].
    curve: list[list[float]] = field(default_factory=list)
    seconds: float = 0.0
    accuracy: float | None = None

    def format_score(self, metric: str) -> str:
        """Return the trial's score as text, or its state if it has no score."""
        if self.score is None:
            return self.state
        if metric == "accuracy" or self.accuracy is None:
            return formatted(metric, self.score)
        return f"{formatted(metric, self.score)} (accuracy {formatted('accuracy', self.accuracy)})"


@dataclass
class SearchRecord:
    """A SearchRecord holds what a search was asked to do, and how each of its trials went."""

    config: Config  # This is the config of the first trial.
    overrides: list[str]
    choices: dict[str, str]
    search: SearchConfig  # The search space is flat, as in {"trainer.lr": "interval(0.001, 0.01)"}.
    metric: str
    trials: list[Trial] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)
    winner: int | None = None  # This is the number of the trial that was chosen to be tested.
    flags: list[str] = field(default_factory=list)  # These name the user's own config files.

    def best_trial(self) -> int:
        """Return the number of the trial with the best validation score.

        A tie goes to the lower loss, and then to the earlier trial.
        """
        ranks = {
            number: (merit(self.metric, trial.score), -(trial.loss or 0))
            for number, trial in enumerate(self.trials)
            if trial.score is not None
        }
        return max(ranks, key=ranks.__getitem__)

    def outcome(self) -> str:
        """Return a short summary that compares the best trial with the default settings."""
        best, count = self.best_trial(), len(self.trials)
        pruned = sum(trial.state == "pruned" for trial in self.trials)
        winner, default = (self.trials[number].format_score(self.metric) for number in (best, 0))
        opening, name = (
            f"{format_count(count, 'trial')}, {pruned} pruned.",
            METRICS[self.metric].name,
        )
        if best == 0:
            return f"{opening} None beat the default's validation {name} of {winner}."
        return (
            f"{opening} Trial {best} has a validation {name} of {winner}, and the "
            f"default {default}. Part of that gain is luck."
        )

    def write(self, path: Path) -> None:
        write_atomically(path, as_json("search", with_relative_paths(asdict(self), path.parent)))

    @classmethod
    def read(cls, path: Path) -> "SearchRecord":
        with open_stored_json("search", path) as stored:
            trials = [Trial(**trial) for trial in stored["trials"]]
            return from_dict(cls, with_absolute_paths(stored, path.parent) | {"trials": trials})
