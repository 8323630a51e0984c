"""This benchmark makes the plot and the tables of docs/ladder.md."""

from pathlib import Path
from statistics import fmean

from ablations import CORES, train_variants
from measuring import RESULTS, TimedRun, Words
from reporting import print_table
from tutorial import REPORTED

from sentilab.analysis.comparison import Spread
from sentilab.analysis.ladder import Ladder, Rung
from sentilab.analysis.report import plots
from sentilab.analysis.report.ladder_page import ladder_plot
from sentilab.config import TrainerConfig
from sentilab.launch.compose import plan
from sentilab.runs.folder import RunFolder

MEASURE = "test", "accuracy"


def ladder(
    seeds: int = 3, jobs: int = CORES, plot: Path = RESULTS / "ladder.png", overrides: Words = ()
) -> None:
    """Train the rungs of `train sweep=ladder` with and without blocks, and plot their accuracy.

    Each run has one thread, and the rungs without blocks have one seed. The first rung with blocks,
    the tutorial's long run, is not trained. Its point has the accuracy that the tutorial reports.
    Its time is extrapolated from the next rung, which trains the same model for fewer epochs.
    """
    *planned, linear = plan(["sweep=ladder"]).jobs
    words = {job.rung: [w for w in job.overrides if w != "sweep=ladder"] for job in planned}
    tutorial, slow, *quick = words
    runs = train_variants("ladder", {slow: words[slow]}, overrides, 1, jobs)
    runs |= train_variants("ladder", {name: words[name] for name in quick}, overrides, seeds, jobs)
    runs |= train_variants("ladder", {linear.rung: ["recipe=nbsvm"]}, overrides, 1, jobs)
    *rungs, baseline = as_rungs(runs)
    full = Ladder([Rung(tutorial, [], {}), *rungs], baseline, *MEASURE)
    words = {name: [*own, "model.num_layers=0"] for name, own in words.items()}
    bare = Ladder(as_rungs(train_variants("ladder", words, overrides, 1, jobs)), None, *MEASURE)

    reported = Spread(REPORTED["full"][1], None)
    lines = [
        ("With blocks", [reported, *(rung.spread(*MEASURE) for rung in rungs)]),
        ("Without blocks", [rung.spread(*MEASURE) for rung in bare.rungs]),
    ]
    line = "Linear baseline: NBSVM", fmean(baseline.scores(*MEASURE))
    plot.parent.mkdir(parents=True, exist_ok=True)
    with plots.report_style():
        plot.write_bytes(ladder_plot(full.titles, lines, line, *MEASURE).to_bytes("png"))

    # The tables leave out the tutorial's rung, and the first leaves out the list of changes.
    header, _, *rows = (row[:-1] for row in full.table())
    print_table(header, rows)
    header, _, *rows = full.table_beside(bare, [name for name, _ in lines])
    print_table(header, rows)
    first = runs[slow][0]
    more_epochs = TrainerConfig.epochs / first.setting("trainer.epochs") - 1
    seconds = first.result.seconds + more_epochs * first.training_seconds()
    print(f"The tutorial would take {seconds:,.0f} s. The figure is {plot}.")
    print(f"Without blocks, the tutorial gets {fmean(bare.rungs[0].scores(*MEASURE)):.2%}.")


def as_rungs(runs: dict[str, list[TimedRun]]) -> list[Rung]:
    """Return a rung for each name's runs."""
    return [
        Rung(name, [], {RunFolder(run.path): run.result for run in own})
        for name, own in runs.items()
    ]
