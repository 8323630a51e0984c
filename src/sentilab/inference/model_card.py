"""What someone who is handed an exported model should know about it."""

import re
from pathlib import Path

from sentilab.config import ModelConfig
from sentilab.runs.result import Result
from sentilab.runs.saved_model import ModelSpec
from sentilab.utils.text import escaped

USAGE = """\
import json

import onnxruntime
from tokenizers import Tokenizer

session = onnxruntime.InferenceSession("model.onnx")
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
texts = ["The acting was wonderful.", "The plot was dull."]
batch = Tokenizer.from_file("tokenizer.json").encode_batch(texts)
inputs = {"input_ids": [t.ids for t in batch], "attention_mask": [t.attention_mask for t in batch]}
for row in session.run(None, inputs)[0]:
    print(labels[row.argmax()], row.max())
"""


def model_card(result: Result, spec: ModelSpec) -> str:
    model, text = spec.config, spec.tokenizer
    kept = "start" if text.truncation == "head" else "start and end"
    parent = result.config.init_from if result.config.init_weights else None
    origin = f"fine-tuned from the run {escaped(Path(parent).name)}" if parent else "from scratch"
    if parent and (published := result.resolved.get("init_from")):
        name = Path(published).name if Path(published).is_absolute() else published
        origin = f"fine-tuned from {escaped(name)}, whose licence applies"
    calibration = (
        "are calibrated on held-out rows"
        if result.n_val or model.has_ngram_svm
        else "are not calibrated"
    )
    overlap = f"{result.n_shared_texts:,} texts are in both the training and the test rows."
    if not result.n_shared_texts:
        overlap = "No text is in both the training and the test rows."
    if result.n_seen_test and not result.n_shared_texts:
        overlap = f"{result.n_seen_test:,} test rows are texts that an ancestor has trained on."
    warnings = "".join(f"\n\n**Warning:** {escaped(warning)}" for warning in result.warnings)
    # A card is handed on, so it quotes none of the training texts.
    neutral = re.sub("texts = .*", 'texts = ["Your first text", "Your second text"]', USAGE)
    usage = USAGE if result.suits_film_reviews else neutral
    return f"""\
# Text classifier for {escaped(result.data)}

{_kind(model)}, with {result.parameters:,} \
parameters. It was trained with sentilab {result.versions["sentilab"]}, {origin}.

Labels, in the order of the output: {", ".join(map(escaped, spec.labels))}.

## Data

| Source | Training rows | Validation rows | Test rows | Unlabeled rows |
|---|---|---|---|---|
| {escaped(result.data)} | {result.n_train:,} | {result.n_val:,} | {result.n_test:,} | \
{result.n_unlabeled:,} |

{overlap}

## Metrics

{_metrics(result)}{warnings}

## Limits

- The metrics hold for text like the test rows. Other topics, lengths and languages are unmeasured.
- It reads {text.max_length:,} tokens. Of a longer text, the graph keeps the {kept}.
- Probabilities {calibration}.
- Every text gets one of the labels, even an empty one.
- It repeats whatever bias its training text has. Irony, idioms and negation can mislead it.

## Usage

`pip install onnxruntime tokenizers`, and in this folder:

```python
{usage}```

The inputs are int64 `[batch, length]`, padded on the right. Both sizes are free. The output is
float32 `[batch, labels]`. Texts of like length run fastest together.
"""


def _metrics(result: Result) -> str:
    if result.test_interval is None:
        return "None: the run had no test rows."
    low, high = result.test_interval
    return f"""\
| Test accuracy | 95% interval | Macro-F1 | Calibration error |
|---|---|---|---|
| {result.test_accuracy:.2%} | {low:.2%} to {high:.2%} | {result.test_macro_f1:.3f} | \
{result.test_calibration_error:.3f} |""" + (
        f"\n\nThe linear part: {part}" if (part := result.about_linear_part) else ""
    )


def _kind(model: ModelConfig) -> str:
    deep = f"{model.num_layers}-layer Transformer, {model.d_model} wide"
    wide = "linear model on n-grams"
    both = f"{wide}, gated by a {deep}" if model.gate else f"{wide} beside a {deep}"
    return "A " + {"transformer": deep, "linear": wide}.get(model.kind, both)
