"""This module measures what each rung of a ladder gains over the rung below it.

A ladder is a sweep of cumulative changes. Each of its settings, called a rung, adds one change to
the setting before it.
"""

from dataclasses import dataclass
from statistics import fmean

from sentilab.analysis.comparison import Spread, stored_scores
from sentilab.analysis.verdicts import Difference, difference
from sentilab.config import flatten
from sentilab.metrics import measured_on, merit
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import BASELINE, read_jobs
from sentilab.runs.ranking import SEEDS, Results, deciding_metric, group_by_setting
from sentilab.runs.result import Result


@dataclass
class Rung:
    """A Rung is one setting of a ladder, with its finished runs."""

    name: str
    change: list[str]  # These are the overrides that it adds to the rung below.
    results: Results  # There is one finished run for each seed.

    def scores(self, split: str, metric: str) -> list[float]:
        """Return each seed's score on a split."""
        return [result.score(split, metric) for result in self.results.values()]

    def spread(self, split: str, metric: str) -> Spread | None:
        """Return the mean and the SD of the seeds' scores, or None if no run has finished."""
        return Spread.from_values(self.scores(split, metric)) if self.results else None

    @property
    def first_result(self) -> Result:
        """Return the result of the rung's first finished run."""
        return next(iter(self.results.values()))

    @property
    def seconds(self) -> float:
        """Return the mean duration of the rung's runs."""
        return fmean(result.seconds for result in self.results.values())


@dataclass
class Ladder:
    """A Ladder holds the rungs from the lowest to the highest, and an optional baseline."""

    rungs: list[Rung]  # Unfinished rungs are included.
    baseline: Rung | None
    split: str  # It is "test", or "val" if there are no test rows.
    metric: str

    @property
    def titles(self) -> list[str]:
        """Return each rung's number and name, as in "4. Windows"."""
        return [f"{number}. {rung.name}" for number, rung in enumerate(self.rungs)]

    def gap(self, rung: Rung, other: Rung) -> Difference | None:
        """Return one rung's score minus another's, or None if the two cannot be compared.

        Each comparison was planned in advance, so its interval has no Bonferroni correction.
        """
        (first, groups), (second, _) = (
            stored_scores(one.results, self.split, self.metric) for one in (rung, other)
        )
        return difference([rung.name, other.name], first, second, self.metric, groups=groups)

    def gain(self, number: int) -> Difference | None:
        """Return a rung's gain over the rung below, or None if there is no gain to measure."""
        if number == 0 or self.why_no_effect(number):
            return None
        return self.gap(self.rungs[number], self.rungs[number - 1])

    def why_no_effect(self, number: int) -> str | None:
        """Return why a rung trained the same model as the rung below, or None if it did not."""
        rung, below = self.rungs[number], self.rungs[number - 1]
        if number == 0 or not (rung.results and below.results):
            return None
        values, values_below = (flatten(one.first_result.config) for one in (rung, below))
        changed = [key for key in values if key not in SEEDS and values[key] != values_below[key]]
        if not changed:
            return (
                "Its settings are those of the rung below. "
                "An override on the command line holds on every rung, and may have replaced it."
            )
        # This import needs torch, which `train --help` does without.
        from sentilab.recipes.unused_settings import unused_in_result

        unused = unused_in_result(rung.first_result)
        if all(key in unused for key in changed):
            return " ".join(f"{key} was not applied: {unused[key]}." for key in changed)
        losses = rung.scores(self.split, "loss")
        if None not in losses and losses == below.scores(self.split, "loss"):
            return f"On this data, the loss is exactly the same with {' '.join(rung.change)}."
        return None

    def warnings(self) -> list[str]:
        """Return a warning for each rung that changed nothing."""
        return [
            f"{self._mention(number)} changed nothing. {reason}"
            for number in range(len(self.rungs))
            if (reason := self.why_no_effect(number))
        ]

    def verdict(self) -> str:
        """Say in words which rung gained most, and whether that gain may be chance."""
        gains = {number: gain for number in range(len(self.rungs)) if (gain := self.gain(number))}
        if not gains:
            return "No rung has a gain that can be measured."
        merits = {number: merit(self.metric, gain.estimate) for number, gain in gains.items()}
        best, *others = sorted(merits, key=merits.__getitem__, reverse=True)
        if merits[best] <= 0:
            return "No rung is better than the rung below it."
        _, estimate, interval, outcome = gains[best].cells()
        unit = " points" if self.metric == "accuracy" else ""
        claim = f"{self._mention(best)} gained most: {estimate}{unit} (95% interval {interval})."
        if outcome == "tie":
            return f"{claim} That gain may be chance."
        if outcome == "needs more seeds":
            return f"{claim} More seeds are needed to be sure of that gain."
        low, high = gains[best].interval
        if others and low <= gains[others[0]].estimate <= high:
            return f"{claim} {self._mention(others[0])} may have gained as much."
        return claim

    def table(self) -> list[list[str]]:
        """Return a header, a row for each rung, and a row for the baseline if there is one."""
        measure = measured_on(self.split, self.metric)
        rows = [["Rung", measure, "Gain", "95% interval", "Seeds", "Seconds", "Change"]]
        for number, (title, rung) in enumerate(zip(self.titles, self.rungs, strict=True)):
            cells = ["no effect" if self.why_no_effect(number) else "", ""]
            if gain := self.gain(number):
                cells = gain.cells()[1:3]
            rows.append(self._row(title, rung, cells))
        if self.baseline:
            rows.append(self._row("Baseline", self.baseline, ["", ""]))
        return rows

    def table_beside(self, other: "Ladder", names: list[str]) -> list[list[str]]:
        """Return a header and a row for each rung, with its scores here and on another ladder.

        `other` has the same rungs, and `names` are the titles of the two ladders' columns.
        """
        rows = [["Rung", *names, "Difference", "95% interval"]]
        for title, *pair in zip(self.titles, self.rungs, other.rungs, strict=True):
            gap = self.gap(*pair)
            rows.append([title, *map(self._score, pair), *(gap.cells()[1:3] if gap else ["", ""])])
        return rows

    def _mention(self, number: int) -> str:
        return f"Rung {number} ({self.rungs[number].name})"

    def _score(self, rung: Rung) -> str:
        spread = rung.spread(self.split, self.metric)
        return spread.as_text(self.metric) if spread else "not finished"

    def _row(self, title: str, rung: Rung, gain: list[str]) -> list[str]:
        seeds, seconds = str(len(rung.results)), f"{rung.seconds:,.0f}" if rung.results else ""
        return [title, self._score(rung), *gain, seeds, seconds, " ".join(rung.change)]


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


def read_ladders(sweeps: list[RunFolder]) -> dict[RunFolder, Ladder]:
    """Read the sweeps as ladders, or return {} unless all have the same rungs and metric."""
    ladders = {sweep: ladder for sweep in sweeps if (ladder := read_ladder(sweep))}
    kinds = {(*one.titles, one.split, one.metric) for one in ladders.values()}
    return ladders if len(ladders) == len(sweeps) and len(kinds) == 1 else {}
