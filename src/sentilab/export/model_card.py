"""This module writes an export's model card, which gives its data, metrics, limits and usage."""

import re
from pathlib import Path
from typing import cast

from sentilab.data.vocabulary import is_learned
from sentilab.ensemble.ensemble import Ensemble
from sentilab.inference.predictor import Predictor
from sentilab.runs.remarks import remarks_on
from sentilab.runs.result import Result
from sentilab.tasks import get_task
from sentilab.utils.text import escape_markdown

INSTALL = "pip install onnxruntime tokenizers"
LEARNED = """
Its vocabulary was learned from the training text, so tokenizer.json lists words from that text.
"""
USAGE = """\
import json

import onnxruntime
from tokenizers import Tokenizer

session = onnxruntime.InferenceSession("model.onnx")
about = session.get_modelmeta().custom_metadata_map
labels = json.loads(about["labels"])
tokenizer = Tokenizer.from_file("tokenizer.json")
if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
    tokenizer = tokenizer.compile()

texts = ["The acting was wonderful.", "The plot was dull."]
batch = tokenizer.encode_batch(texts)
inputs = {"input_ids": [t.ids for t in batch], "attention_mask": [t.attention_mask for t in batch]}
for row in session.run(None, inputs)[0]:
"""


def model_card(result: Result | None, predictor: Predictor, cost: str = "") -> str:
    """Return the model card of an ONNX export as Markdown.

    `result` is None for a model outside its run. `cost` says what pruning has done to the model.
    """
    text, task = predictor.spec.tokenizer, predictor.task
    kept = "start" if text.truncation == "head" else "start and end"
    # A card is shared with other people, so it quotes none of the training texts.
    neutral = re.sub("texts = .*", 'texts = ["Your first text", "Your second text"]', USAGE)
    code = (USAGE if result and result.suits_film_reviews else neutral) + task.usage
    limits = [
        f"It reads {text.max_length:,} tokens. The graph keeps the {kept} of a longer text.",
        task.output_description,
    ]
    return f"""\
{_common_sections(result, predictor, cost, limits)}
## Usage

`{INSTALL}`, and in this folder:

```python
{code}```

The inputs are int64 `[batch, length]`, padded on the right. Both sizes may vary. The output is
float32, with a row for each text. A batch runs fastest if its texts are of similar length.
sentilab's `predict`, `evaluate` and `serve` also take this folder.
"""


def transformers_card(
    result: Result | None, predictor: Predictor, differences: str, package: str, code: str
) -> str:
    """Return the model card of an export for transformers or sentence-transformers as Markdown.

    `differences` says where the export's answers can differ from the run's. `code` loads the export
    with `package`.
    """
    return f"""\
{_common_sections(result, predictor, "", [differences])}
## Usage

`pip install "{package}"`, and in this folder:

```python
{code}```
"""


def _common_sections(
    result: Result | None, predictor: Predictor, cost: str, limits: list[str]
) -> str:
    """Return a card's sections before its usage. `limits` are those of the export's format."""
    spec, task, text = predictor.spec, predictor.task, predictor.spec.tokenizer
    format_limits = "\n".join(f"- {limit}" for limit in limits)
    validated = result and (result.n_val or result.folds)
    calibration = "are calibrated on held-out rows" if validated else "may not be calibrated"
    return f"""\
# {task.model_title} for {escape_markdown(result.data if result else Path(spec.trained_on).name)}

It is {cast(Ensemble, predictor.model).describe()}{_describe_origin(result) if result else "."}

Labels, in the order of the output: {", ".join(map(escape_markdown, spec.labels))}.

## Data

{_data_section(result) if result else "Not known: the model was exported without its run."}
{LEARNED if is_learned(text.backend) else ""}
## Metrics

{_metrics_section(result, cost) if result else "Not known. Measure it with `sentilab evaluate`."}

## Limits

- The metrics hold for text like the test rows. Other topics, lengths and languages are unmeasured.
{format_limits}
- Its outputs {calibration}.
- It repeats whatever bias its training text has. Irony, idioms and negation can mislead it.
"""


def _describe_origin(result: Result) -> str:
    """Return the end of the card's first sentence, and a sentence on how the model was trained."""
    parent = result.config.init_from if result.config.init_weights else None
    origin = (
        f"fine-tuned from the run {escape_markdown(Path(parent).name)}"
        if parent
        else "from scratch"
    )
    if parent and (published := result.resolved.get("init_from")):
        name = (
            Path(published).name
            if published.startswith((".", "~")) or Path(published).is_absolute()
            else published
        )
        origin = f"fine-tuned from {escape_markdown(name)}, whose licence applies"
    version = result.versions["sentilab"]
    size = f"{result.parameters:,} parameters"
    return f", with {size}. It was trained with sentilab {version}, {origin}."


def _data_section(result: Result) -> str:
    """Return a table of the splits' sizes, and a sentence on their overlap."""
    overlap = f"{result.n_shared_texts:,} texts are in both the training and the test rows."
    if not result.n_shared_texts:
        overlap = "No text is in both the training and the test rows."
    if result.n_seen_test and not result.n_shared_texts:
        overlap = (
            f"The model or an ancestor was trained or validated on {result.n_seen_test:,} of the "
            "test rows, or on their near-duplicates or groups."
        )
    return f"""\
| Source | Training rows | Validation rows | Test rows | Unlabeled rows |
|---|---|---|---|---|
| {escape_markdown(result.data)} | {result.n_train:,} | {result.n_val:,} | {result.n_test:,} | \
{result.n_unlabeled:,} |

{overlap}"""


def _metrics_section(result: Result, cost: str) -> str:
    """Return the test metrics as Markdown, followed by the run's remarks and warnings."""
    parts = []
    if cost:
        parts.append(f"**This is a smaller copy.** {cost} The metrics below are the whole model's.")
    if not result.n_test:
        parts.append("None: the run had no test rows.")
    elif result.test_interval is None:
        parts += [
            re.sub("  +", ": ", line) for line in get_task(result.task).summary(result.figures)
        ]
    else:
        low, high = result.test_interval
        parts.append(f"""\
| Test accuracy | 95% interval | Macro-F1 | Calibration error |
|---|---|---|---|
| {result.test_accuracy:.2%} | {low:.2%} to {high:.2%} | {result.test_macro_f1:.3f} | \
{result.test_calibration_error:.3f} |""")
    parts += [f"{topic}: {escape_markdown(remark)}" for topic, remark in remarks_on(result).items()]
    return "\n\n".join(
        parts + [f"**Warning:** {escape_markdown(warning)}" for warning in result.warnings]
    )
