"""A folder that predicts without torch: the ONNX graph, its tokenizer and a model card."""

import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from sentilab.errors import UserError
from sentilab.inference.model_card import model_card
from sentilab.inference.onnx_graph import INPUTS, write_graph
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.runs.outputs import check_output
from sentilab.utils import extras
from sentilab.utils.files import replace_file

GRAPH, TOKENIZER, CARD = "model.onnx", "tokenizer.json", "README.md"
TOLERANCE = 1e-4


def export(run: RunFolder, target: Path) -> None:
    extras.require("onnx")
    result, predictor = run.read_finished(), Predictor.load(run.path)
    if predictor.spec.config.kind == "nbsvm":
        raise UserError(f"{run} holds an nbsvm, which cannot be exported. recipe=linear can.")
    _check_free(target)
    for output in (GRAPH, CARD):
        check_output(target / output, model=run.path)
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target) as name:
        draft, tokenizer = Path(name), predictor.spec.tokenizer
        write_graph(predictor.spec, predictor.model, draft / GRAPH)
        padded = Tokenizer.from_str(tokenizer.backend.to_str())
        padded.enable_padding(
            pad_id=tokenizer.pad_id, pad_token=padded.id_to_token(tokenizer.pad_id)
        )
        (draft / TOKENIZER).write_text(padded.to_str(), encoding="utf-8")
        (draft / CARD).write_text(model_card(result, predictor.spec), encoding="utf-8")
        _check_answers(draft / GRAPH, predictor)
        for file in draft.iterdir():
            replace_file(target / file.name, file)


def _check_free(target: Path) -> None:
    if target.is_file() or (any(target.glob("[!.]*")) and not _is_an_export(target)):
        raise UserError(f"{target} holds other things than an export. Choose another --output.")


def _is_an_export(folder: Path) -> bool:
    """One of ours: other tools give their files the same names."""
    import onnx

    if {file.name for file in folder.glob("[!.]*")} - {f"{GRAPH}.data"} != {GRAPH, TOKENIZER, CARD}:
        return False
    try:
        graph = onnx.load(folder / GRAPH, load_external_data=False)
    except Exception:  # from protobuf
        return False
    return {"labels", "format_version"} <= {entry.key for entry in graph.metadata_props}


def _check_answers(graph: Path, predictor: Predictor) -> None:
    """On random tokens, in other shapes than the one that was traced."""
    import onnxruntime

    session, tokenizer = onnxruntime.InferenceSession(graph), predictor.spec.tokenizer
    rng = np.random.default_rng(0)
    for lengths in ([3], [tokenizer.max_length + 9, 5]):
        ids = rng.integers(tokenizer.vocab_size, size=(len(lengths), max(lengths)))
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        [found] = session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))
        rows = [
            tokenizer.truncate_and_pad(row[:length])
            for row, length in zip(ids, lengths, strict=True)
        ]
        if not (gap := np.abs(found - predictor.probabilities(rows)).max()) <= TOLERANCE:
            raise UserError(
                f"The exported model differs from the run's by {gap:.2g}, so it is not written. "
                "Try the versions of torch and onnxscript in constraints.txt."
            )
