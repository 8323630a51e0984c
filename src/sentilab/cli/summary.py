"""The lines with which a run ends."""

from tqdm import tqdm

from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.tasks import get_task


def summary(result: Result, run: RunFolder) -> str:
    processes = f" in {result.processes} processes" * (result.processes > 1)
    lines = [
        f"Run            {run}",
        f"Data           {result.data}: {result.n_train:,} train, {result.n_val:,} validation, "
        f"{result.n_test:,} test, {result.n_unlabeled:,} unlabeled",
        f"Model          {result.parameters:,} parameters, "
        f"{tqdm.format_interval(result.seconds)} on {result.device}{processes}",
    ]
    return "\n".join(lines + get_task(result.task).summary(result, run))
