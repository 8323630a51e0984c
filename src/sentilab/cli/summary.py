"""The lines with which a run ends."""

import shlex

from tqdm import tqdm

from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

EXAMPLE = "The plot was dull, but the acting was wonderful."


def summary(result: Result, run: RunFolder) -> str:
    assert result.test_interval is not None
    low, high = result.test_interval
    lines = [
        f"Run            {run}",
        f"Data           {result.data}: {result.n_train:,} train, {result.n_val:,} validation, "
        f"{result.n_test:,} test, {result.n_unlabeled:,} unlabeled",
        f"Model          {result.parameters:,} parameters, "
        f"{tqdm.format_interval(result.seconds)} on {result.device}",
        f"Test accuracy  {result.test_accuracy:.2%} (95% interval {low:.2%} to {high:.2%}), "
        f"macro-F1 {result.test_macro_f1:.3f}",
        *(f"  {s['label']:<9}{s['confidence']:>7.2%}  {s['text']}" for s in result.sentences),
        f"Try it         {shlex.join(['predict', '--checkpoint', str(run), EXAMPLE])}",
    ]
    return "\n".join(lines)
