"""This module writes the remarks that help a reader to interpret a run's metrics.

The training summary, the report and the model card all show the same remarks.
"""

from collections.abc import Iterator

from sentilab.metrics import METRICS, SIGNIFICANCE, formatted
from sentilab.runs.result import Result

NO_BETTER_THAN_BASELINE = (
    "On the test rows, the model is not clearly better than giving every text the same answer. "
    "Check that the right columns were read, and that there are enough rows."
)


def remarks_on(result: Result) -> dict[str, str]:
    """Return the remarks that apply to a run, by topic, such as "Baseline"."""
    remarks, data = {}, result.config.data
    metric = result.main_metric
    if result.constant_score is not None:
        remarks["Baseline"] = (
            f"The same answer for every text gets a test {METRICS[metric].name} of "
            f"{formatted(metric, result.constant_score)}."
        )
    if result.val_interval:
        remarks["Out of fold"] = _describe_folds(result, *result.val_interval)
    if data.group_column or data.time_column:
        remarks["Split"] = result.split
    if strength := result.resolved.get("steps.logit_adjustment"):
        remarks["Decision"] = (
            "The classes are uneven, so a rare class is chosen at a lower probability "
            f"(steps.logit_adjustment={strength:g})."
        )
    if (before := result.score("parent_test", metric)) is not None:
        remarks["Parent"] = (
            f"{formatted(metric, before)} on the same {result.n_test:,} rows. These rows "
            "cannot show a change on classes, or kinds of text, that are rare or absent in them."
        )
    if "train" in result.history and (sentences := [*_describe_linear_part(result)]):
        remarks["Linear part"] = " ".join(sentences)
    if result.transformer_test_accuracy is not None:
        remarks["Transformer"] = " ".join(_describe_transformer(result))
    return remarks | result.remarks


def _describe_folds(result: Result, *interval: float) -> str:
    """Return a remark with the out-of-fold metric and its 95% interval."""
    metric = result.metric
    mean, low, high = (formatted(metric, x) for x in (result.score("val", metric), *interval))
    folds = f"over {len(result.folds)} folds (95% interval {low} to {high})"
    return f"{METRICS[metric].name} {mean} {folds}"


def _describe_linear_part(result: Result) -> Iterator[str]:
    """Yield sentences on the linear member's accuracy, and on what the Transformer adds to it."""
    if result.linear_test_accuracy is not None:
        yield f"{result.linear_test_accuracy:.2%} alone on the test rows."
    if result.linear_val_p_value is None:
        return
    gain = 100 * (result.score("val", "accuracy") - result.linear_val_accuracy)
    rows = f"{result.n_val:,} validation rows"
    if result.linear_val_p_value >= SIGNIFICANCE:
        yield f"What the Transformer adds is within the noise of {rows}."
    else:
        yield f"The Transformer {'adds' if gain > 0 else 'costs'} {abs(gain):.1f} points on {rows}."


def _describe_transformer(result: Result) -> Iterator[str]:
    """Yield sentences on the Transformer's accuracy, and on how often the ensemble uses it."""
    scored, share = result.n_transformer_test, result.transformer_share
    some = f"{scored:,} of " if scored != result.n_test else ""
    yield f"{result.transformer_test_accuracy:.2%} alone on {some}the test rows."
    if share == 0:
        yield "The model answered them all without it."
    elif share != 1:
        yield f"It is asked about {share:.0%} of the rows, where the linear part is unsure."
