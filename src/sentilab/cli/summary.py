"""The lines with which a run ends."""

import shlex

from tqdm import tqdm

from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

EXAMPLE = "The plot was dull, but the acting was wonderful."


def summary(result: Result, run: RunFolder) -> str:
    processes = f" in {result.processes} processes" * (result.processes > 1)
    lines = [
        f"Run            {run}",
        f"Data           {result.data}: {result.n_train:,} train, {result.n_val:,} validation, "
        f"{result.n_test:,} test, {result.n_unlabeled:,} unlabeled",
        f"Model          {result.parameters:,} parameters, "
        f"{tqdm.format_interval(result.seconds)} on {result.device}{processes}",
    ]
    own = _of_classifier if result.task == "classification" else _of_language_model
    return "\n".join(lines + own(result, run))


def _of_classifier(result: Result, run: RunFolder) -> list[str]:
    assert result.test_interval is not None
    low, high = result.test_interval
    return [
        f"Test accuracy  {result.test_accuracy:.2%} (95% interval {low:.2%} to {high:.2%}), "
        f"macro-F1 {result.test_macro_f1:.3f}",
        *(f"  {s['label']:<9}{s['confidence']:>7.2%}  {s['text']}" for s in result.sentences),
        f"Try it         {shlex.join(['predict', '--checkpoint', str(run), EXAMPLE])}",
    ]


def _of_language_model(result: Result, run: RunFolder) -> list[str]:
    lines = [f"Test loss      {result.test_loss:.3f} nats a token"]
    if result.task == "causal_lm":
        lines += [
            f"Perplexity     {result.test_perplexity:.1f}; a bigram model of the same "
            f"{result.n_tokens:,} tokens has {result.bigram_perplexity:.1f}",
            f"Try it         {shlex.join(['sentilab', 'generate', str(run), 'The'])}",
        ]
    return [*lines, f"Fine-tune it   train init_from={shlex.quote(str(run))}"]
