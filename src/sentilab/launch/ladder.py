"""A ladder is a sweep whose rungs add up: each is the one below it, with one more change."""

from dataclasses import dataclass

from sentilab.config.schema import LadderConfig
from sentilab.errors import UserError
from sentilab.launch.overrides import for_hydra
from sentilab.runs.job import BASELINE

# The baseline shares the ladder's data, and none of these.
OF_THE_MODEL = "recipe", "model", "trainer", "steps", "task", "init_", "seed"


@dataclass
class Grid:
    """Overrides whose every combination is a job. The last for each key wins."""

    overrides: list[str]
    rung: str = ""


def grids_of(ladder: LadderConfig, preset: list[str], typed: list[str]) -> list[Grid]:
    """An ordinary sweep is one grid. What the user has typed holds on every rung."""
    if not ladder.rungs:
        return [Grid([*preset, *typed])]
    grids, climbed = [], list(preset)
    for name, change in ladder.rungs.items():
        if name == BASELINE:
            raise UserError(f"A rung cannot be called {BASELINE}. Use ladder.baseline for that.")
        if not isinstance(change, list) or not all(isinstance(word, str) for word in change):
            raise UserError(
                f"The rung {name!r} must be a list of overrides, as in [model.norm=pre]."
            )
        climbed += [for_hydra(word, sweeping=True) for word in change]
        grids.append(Grid([*climbed, *typed], str(name)))
    if ladder.baseline:
        shared = [word for word in grids[0].overrides if not _is_of_the_model(word)]
        own = [for_hydra(word, sweeping=True) for word in ladder.baseline]
        grids.append(Grid([*shared, *own], BASELINE))
    return grids


def _is_of_the_model(word: str) -> bool:
    return word.lstrip("+~").startswith(OF_THE_MODEL)
