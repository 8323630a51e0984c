"""The lines with which a run, a sweep or a search ends."""

import re

from tqdm import tqdm

from sentilab.analysis.comparison import compare
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.runs.search_record import SearchRecord
from sentilab.utils.text import aligned, printable

COMMAND = re.compile(r"  (predict|sentilab \w+|train) ")


def summary(result: Result, run: RunFolder) -> str:
    from sentilab.tasks import get_task  # and with it torch, which a leaderboard does without

    processes = f" in {result.processes} processes" * (result.processes > 1)
    lines = [
        f"Run            {run}",
        f"Data           {result.data}: {result.n_train:,} train, {result.n_val:,} validation, "
        f"{result.n_test:,} test, {result.n_unlabeled:,} unlabeled",
        f"Model          {result.parameters:,} parameters, "
        f"{tqdm.format_interval(result.seconds)} on {result.device}{processes}",
    ]
    task = get_task(result.task)
    lines += (
        task.summary(result) if result.n_test else ["Test           none: there are no test rows"]
    )
    if result.about_linear_part:
        lines.insert(4, f"Linear part    {result.about_linear_part}")
    if result.about_folds:
        lines.insert(3, f"Out of fold    {result.about_folds}")
    lines += (f"Warning        {printable(warning, 1000)}" for warning in result.warnings)
    steps = task.next_steps(result, run)
    if result.config.model.own_blocks:
        steps = [COMMAND.sub(r"\g<0>--allow-code ", step, count=1) for step in steps]
    return "\n".join(lines + steps)


def leaderboard(runs: list[RunFolder]) -> str:
    comparison = compare(runs, rank=True)
    return "\n".join([aligned(comparison.table()), *comparison.warnings])


def search_summary(search: RunFolder) -> str:
    record = SearchRecord.read(search.search_record)
    lines = [f"Search         {record.outcome()}"]
    if shares := [f"{key} {share:.0%}" for key, share in record.importances.items()]:
        lines.append(f"What mattered  {', '.join(shares)}")
    return "\n".join([*lines, f"Repeat it      {search.winner.read_result().command}"])
