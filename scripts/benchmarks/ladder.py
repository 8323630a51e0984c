"""This benchmark makes the plot and the table of docs/ladder.md."""

from pathlib import Path
from statistics import fmean

from ablations import CORES, train_variants
from measuring import RESULTS, Words
from reporting import print_table
from tutorial import REPORTED

from sentilab.analysis.ladder import Ladder, Rung
from sentilab.analysis.report import plots
from sentilab.analysis.report.ladder_page import ladder_plot
from sentilab.config import TrainerConfig
from sentilab.launch.compose import plan
from sentilab.runs.folder import RunFolder


def ladder(
    seeds: int = 3, jobs: int = CORES, plot: Path = RESULTS / "ladder.png", overrides: Words = ()
) -> None:
    """Train the rungs of `train sweep=ladder` on one thread each, and plot their accuracy.

    The first rung, the tutorial's long run, is not trained. Its point has the accuracy that the
    tutorial reports. Its time is extrapolated from the next rung, which trains the same model for
    fewer epochs.
    """
    _, *above, linear = plan(["sweep=ladder"]).jobs
    words = {job.rung: [w for w in job.overrides if w != "sweep=ladder"] for job in above}
    slow = {above[0].rung: words.pop(above[0].rung)}  # This slow rung gets one seed.
    runs = train_variants("ladder", slow, overrides, 1, jobs)
    runs |= train_variants("ladder", words, overrides, seeds, jobs)
    runs |= train_variants("ladder", {linear.rung: ["recipe=nbsvm"]}, overrides, 1, jobs)
    *rungs, baseline = (
        Rung(name, [], {RunFolder(run.path): run.result for run in own})
        for name, own in runs.items()
    )

    first = runs[rungs[0].name][0]
    more_epochs = TrainerConfig.epochs / first.setting("trainer.epochs") - 1
    seconds = first.result.seconds + more_epochs * first.training_seconds()
    points = {"0. The tutorial, as reported": (seconds, [REPORTED["full"][1]])}
    for number, rung in enumerate(rungs, 1):
        points[f"{number}. {rung.name}"] = rung.seconds, rung.scores("test", "accuracy")
    line = "Linear baseline: NBSVM", fmean(baseline.scores("test", "accuracy"))
    plot.parent.mkdir(parents=True, exist_ok=True)
    with plots.report_style():
        plot.write_bytes(ladder_plot(points, line, "test", "accuracy").to_bytes("png"))

    header, *rows = Ladder(rungs, baseline, "test", "accuracy").table()
    names = [*list(points)[1:], line[0]]
    print_table(header[:-1], [[name, *row[1:-1]] for name, row in zip(names, rows, strict=True)])
    print(f"The tutorial would take {seconds:,.0f} s. The figure is {plot}.")
