"""This module measures what each rung of a ladder gains over the rung below it.

A ladder is a sweep of cumulative changes. Each of its settings, called a rung, adds one change to
the setting before it.
"""

from dataclasses import dataclass
from statistics import fmean

from sentilab.analysis.comparison import Spread, groups_of_rows, row_scores
from sentilab.analysis.verdicts import Difference, difference
from sentilab.metrics import measured_on
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import BASELINE, read_jobs
from sentilab.runs.ranking import SEEDS, Results, deciding_metric, group_by_setting


@dataclass
class Rung:
    """A Rung is one setting of a ladder, with its finished runs."""

    name: str
    change: list[str]  # These are the overrides that it adds to the rung below.
    results: Results  # There is one finished run for each seed.

    def scores(self, split: str, metric: str) -> list[float]:
        """Return each seed's score on a split."""
        return [result.score(split, metric) for result in self.results.values()]

    @property
    def seconds(self) -> float:
        """Return the mean duration of the rung's runs."""
        return fmean(result.seconds for result in self.results.values())

    @property
    def command(self) -> str:
        """Return the command that repeats the rung's first run."""
        return next(iter(self.results.values())).command


@dataclass
class Ladder:
    """A Ladder holds the rungs from the lowest to the highest, and an optional baseline."""

    rungs: list[Rung]  # Unfinished rungs are included.
    baseline: Rung | None
    split: str  # It is "test", or "val" if there are no test rows.
    metric: str

    def gain(self, number: int) -> Difference | None:
        """Return a rung's gain over the rung below, or None if the two cannot be compared.

        Each comparison was planned in advance, so its interval has no Bonferroni correction.
        """
        if number == 0:
            return None
        pair = self.rungs[number], self.rungs[number - 1]
        upper, lower = (row_scores(rung.results, self.split, self.metric) for rung in pair)
        groups = groups_of_rows(pair[0].results, self.split)
        return difference([rung.name for rung in pair], upper, lower, self.metric, groups=groups)

    def table(self) -> list[list[str]]:
        """Return a header, a row for each rung, and a row for the baseline if there is one."""
        rows = [
            [
                "Rung",
                measured_on(self.split, self.metric),
                "Gain",
                "95% interval",
                "Seeds",
                "Seconds",
                "Change",
            ]
        ]
        for number, rung in enumerate(self.rungs):
            rows.append(self._row(f"{number}. {rung.name}", rung, self.gain(number)))
        if self.baseline:
            rows.append(self._row("Baseline", self.baseline, None))
        return rows

    def _row(self, title: str, rung: Rung, gain: Difference | None) -> list[str]:
        change = " ".join(rung.change)
        if not rung.results:
            return [title, "not finished", "", "", "0", "", change]
        spread = Spread.from_values(rung.scores(self.split, self.metric))
        assert spread is not None
        estimate, interval = gain.cells()[1:3] if gain else ("", "")
        seeds, seconds = str(len(rung.results)), f"{rung.seconds:,.0f}"
        return [title, spread.as_text(self.metric), estimate, interval, seeds, seconds, change]


def read_ladder(sweep: RunFolder) -> Ladder | None:
    """Read a sweep as a ladder, or return None if the sweep is not a ladder.

    The result is also None if a rung mixes several settings, or if there are no scores to show.
    """
    jobs = read_jobs(sweep) if sweep.sweep_jobs.exists() else []
    if not jobs or not all(job.rung for job in jobs):
        return None
    rungs, below = {}, list[str]()
    for name in dict.fromkeys(job.rung for job in jobs):
        own = [job for job in jobs if job.rung == name]
        words = [word for word in own[0].overrides if word.partition("=")[0] not in SEEDS]
        words = [word for word in words if not word.startswith("sweep=")]
        finished = {job.run: job.run.read_result() for job in own if job.run.is_finished()}
        rungs[name] = Rung(name, [word for word in words if word not in below], finished)
        below = words
    if any(len(group_by_setting(rung.results)) > 1 for rung in rungs.values()):
        return None

    results = [result for rung in rungs.values() for result in rung.results.values()]
    baseline, metric = rungs.pop(BASELINE, None), deciding_metric(results)
    if not any(rung.results for rung in rungs.values()):
        return None
    for split in ("test", "val"):
        if all(result.score(split, metric) is not None for result in results):
            return Ladder(list(rungs.values()), baseline, split, metric)
    return None
