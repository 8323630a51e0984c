"""This module writes an export's folder, checks its answers and fits it to a size limit.

An ONNX export holds the graph, its tokenizer, its description and a model card. It predicts without
torch.
"""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from sentilab.config import ModelConfig
from sentilab.data.splits import Splits
from sentilab.data.tokens import TokenRows
from sentilab.errors import UserError
from sentilab.export import sentence_folder, transformers_folder
from sentilab.export.compression import compress_model, size_of, smallest_model
from sentilab.export.model_card import model_card
from sentilab.export.onnx_graph import write_graph
from sentilab.export.portable import portable_copy
from sentilab.inference.predictor import ExportedPredictor, Predictor
from sentilab.metrics import METRICS, formatted
from sentilab.published.source import CONFIG, is_published
from sentilab.runs.export_folder import (
    CARD,
    DESCRIPTION,
    GRAPH,
    TOKENIZER,
    is_export,
    write_description,
)
from sentilab.runs.folder import RunFolder, enclosing_run
from sentilab.runs.lineage import splits_of
from sentilab.runs.outputs import check_writable
from sentilab.runs.result import Result
from sentilab.utils import extras
from sentilab.utils.files import replace_file

FILES = CARD, GRAPH, f"{GRAPH}.data", TOKENIZER, DESCRIPTION
TOLERANCE = 1e-4
MEGABYTE = 1_000_000
# These bytes are held back from the size limit. A larger table needs more search nodes in the
# graph, and the model card grows by a note on what pruning has cost.
SPARE_BYTES = 30_000
# Pruning counts tokens and n-grams in a sample of texts, and compares answers on a second sample.
COUNTED_TEXTS, HELD_OUT_TEXTS = 60_000, 2000


def export(
    run: RunFolder,
    target: Path,
    max_mb: float | None = None,
    overwrite: bool = False,
    for_transformers: bool = False,
) -> str:
    """Export a model to the folder `target`, and return a notice for the user, or "".

    `run` may also be a model folder or a published classifier. With `max_mb`, an ONNX export is
    pruned and quantised to fit that many megabytes. The notice says how the export differs from the
    model. The files are written to a temporary folder first, so a failed check leaves no export.
    """
    if not for_transformers:
        extras.require("onnx")
    if is_export(run.path):
        raise UserError(f"{run} is an export already. Name the run that it came from.")
    _check_target(target, transformers_folder.FILES if for_transformers else FILES, overwrite)
    predictor, source_run = Predictor.load(run.path), enclosing_run(run.path)
    result = source_run.read_finished() if source_run and not run.path.is_file() else None
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".", dir=target if target.exists() else target.parent
    ) as name:
        draft, notice = Draft(Path(name), predictor, result), ""
        if for_transformers:
            notice = transformers_folder.write(predictor, result, draft.folder)
        elif max_mb is None:
            draft.write(predictor)
        else:
            notice = _write_size_limited(draft, max_mb, source_run)
        target.mkdir(exist_ok=True)
        sentence_folder.remove_modules(target)
        for file in draft.folder.iterdir():
            replace_file(target / file.name, file)
    return notice


@dataclass
class Draft:
    """A Draft is an ONNX export in a temporary folder, where it is checked and measured."""

    folder: Path
    whole: Predictor  # This is the model before any pruning.
    result: Result | None  # A model outside its run has no result.

    def write(self, predictor: Predictor) -> int:
        """Write and check the export of a predictor, and return the files' total size in bytes."""
        spec, tokenizer = predictor.spec, predictor.spec.tokenizer
        with _blame_custom_blocks(spec.config):
            write_graph(spec, predictor.model, self.folder / GRAPH)
        padding = Tokenizer.from_str(tokenizer.backend.to_str())
        padding.enable_padding(
            pad_id=tokenizer.pad_id, pad_token=padding.id_to_token(tokenizer.pad_id)
        )
        (self.folder / TOKENIZER).write_text(padding.to_str(), encoding="utf-8")
        write_description(self.folder, spec)
        with _blame_custom_blocks(spec.config):
            _check_answers(self.folder, predictor)
        return self.write_card()

    def write_card(self, cost: str = "") -> int:
        """Write the model card, and return the total size of the export's files in bytes.

        `cost` says what pruning has done to the model.
        """
        card = model_card(self.result, self.whole, cost)
        (self.folder / CARD).write_text(card, encoding="utf-8")
        return sum(file.stat().st_size for file in self.folder.iterdir())


@contextmanager
def _blame_custom_blocks(config: ModelConfig) -> Iterator[None]:
    """Turn an error in the `with` block into a UserError that names the model's custom blocks.

    The error passes unchanged if the model has no custom blocks, or if it is an OSError.
    """
    try:
        yield
    except Exception as error:  # The error may come from torch, onnxruntime or the block.
        if not config.custom_blocks or isinstance(error, OSError):
            raise
        cause = str(error.__cause__ or error).strip().split("\n")[0][:200]
        raise UserError(
            f"ONNX cannot express {' or '.join(config.custom_blocks.values())}: a graph cannot "
            f"loop or branch on a text's length or values. ({cause})"
        ) from error


def _write_size_limited(draft: Draft, max_mb: float, run: RunFolder | None) -> str:
    """Write an export of at most `max_mb` megabytes, and return a notice on what was lost."""
    spec, model, task = draft.whole.spec, draft.whole.model, draft.whole.task
    minimal = smallest_model(model, task)
    floor = draft.write(Predictor(spec, minimal)) + SPARE_BYTES
    if max_mb * MEGABYTE < floor:
        raise UserError(
            f"This model cannot fit in {max_mb:g} MB. With its tokenizer, and with no word left in "
            f"its tables, the smallest possible is --max-mb {math.ceil(floor / 10_000) / 100:g}."
        )
    weight_bytes = int(max_mb * MEGABYTE) - floor + size_of(minimal)
    if size_of(portable_copy(model, task)) <= weight_bytes:
        return f"The whole model fits in {draft.write(draft.whole) / MEGABYTE:.2f} MB, unpruned."
    if run is None or draft.result is None:
        raise UserError("Pruning needs the model's training rows. Pass the model's run folder.")

    splits = splits_of(draft.result, run)
    texts = _sample_tokens(draft.whole, splits.train.texts + splits.unlabeled, COUNTED_TEXTS)
    held_out = _sample_tokens(draft.whole, splits.val.texts or splits.train.texts, HELD_OUT_TEXTS)
    small = compress_model(model, task, weight_bytes, texts, held_out)
    size = draft.write(Predictor(spec, small))
    comparison = _describe_cost(draft, splits, held_out)
    cost = f"Pruned and quantised to {size / MEGABYTE:.2f} MB. {comparison}"
    if draft.write_card(cost) > max_mb * MEGABYTE:
        raise UserError(f"The export came out just above {max_mb:g} MB. Ask for a little less.")
    return cost


def _sample_tokens(predictor: Predictor, texts: list[str], limit: int) -> TokenRows:
    """Return the tokens of at most `limit` texts, taken at even intervals."""
    return predictor.spec.tokenizer.encode(texts[:: math.ceil(len(texts) / limit)])


def _describe_cost(draft: Draft, splits: Splits, held_out: TokenRows) -> str:
    """Return sentences that compare the pruned export with the whole model.

    On the `held_out` rows they give the agreement of the two models, and not the accuracy, since
    the model's final fit may have trained on the validation rows.
    """
    small, kind = ExportedPredictor(draft.folder), "validation" if splits.val else "training"
    ours, theirs = (one.task.decide(one.probabilities(held_out)) for one in (small, draft.whole))
    cost = f"It agrees with the whole model on {small.task.agree(ours, theirs).mean():.2%} of "
    cost += f"{len(held_out):,} {kind} rows."
    metric = small.task.metrics[0]
    if draft.result and (before := draft.result.score("test", metric)) is not None:
        answers = small.answers(splits.test.texts, splits.test.targets, "test")
        after, whole = (formatted(metric, x) for x in (answers.row_scores(metric).mean(), before))
        cost += f" Its test {METRICS[metric].name} is {after}, against {whole}."
    return cost


def _check_target(target: Path, names: Sequence[str], overwrite: bool) -> None:
    """Raise UserError unless the export's files, `names`, may be written to `target`.

    The folder may hold no other files, so that an export never replaces a model's tokenizer.json.
    """
    others = any(file.name not in names for file in target.glob("[!.]*"))
    is_a_saved_model = (target / CONFIG).exists() and not is_published(target)
    if target.is_file() or others or is_a_saved_model:
        raise UserError(f"{target} holds other things than an export. Choose another --output.")
    for name in names:
        file = target / name / CONFIG if name in sentence_folder.FOLDERS else target / name
        check_writable(file, overwrite)


def _check_answers(folder: Path, predictor: Predictor) -> None:
    """Raise UserError if the exported graph's outputs differ from the predictor's.

    The inputs are random tokens, in other shapes than the shape that the graph was traced with.
    """
    graph, tokenizer = ExportedPredictor(folder).graph, predictor.spec.tokenizer
    rng = np.random.default_rng(0)
    for lengths in ([3], [tokenizer.max_length + 9, 5]):
        rows = [rng.integers(tokenizer.vocab_size, size=length) for length in lengths]
        expected = predictor.probabilities([*map(tokenizer.truncate_and_pad, rows)])
        scale = max(1, np.abs(expected).max())  # A regressor's score may be of any size.
        if not (gap := np.abs(graph.run_batch(rows) - expected).max()) <= TOLERANCE * scale:
            raise UserError(
                f"The exported model differs from the run's by {gap:.2g}, so it is not written. "
                "Try the versions of torch and onnxscript in constraints.txt."
            )
