"""An export's files. Nothing here needs torch."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sentilab.runs.formats import as_json, checksum, read_checked, reading_json
from sentilab.runs.migrations import migrate
from sentilab.runs.spec import ModelSpec
from sentilab.utils import extras
from sentilab.utils.stored_files import reading

GRAPH, TOKENIZER, CARD = "model.onnx", "tokenizer.json", "README.md"
DESCRIPTION = "export.json"
GRAPH_VERSION = 2  # the last in which the graph itself changed
INPUTS, OUTPUT = ["input_ids", "attention_mask"], "probabilities"
LOGITS = "logits"  # A regressor's graph has this second output, which explanations need.
SLOWER_FUSED = ["SkipLayerNormFusion"]


def is_export(path: Path) -> bool:
    """A published model may have an ONNX file beside its config."""
    ours = (path / GRAPH).exists() or (path / DESCRIPTION).exists()
    return ours and not (path / "config.json").exists()


def write_description(folder: Path, spec: ModelSpec) -> None:
    checksums = {name: checksum((folder / name).read_bytes()) for name in (GRAPH, TOKENIZER)}
    description = as_json("export", spec.describe() | {"checksums": checksums})
    (folder / DESCRIPTION).write_text(description, encoding="utf-8")


def load_export(folder: Path) -> tuple[ModelSpec, Any]:
    """-> its spec, and an onnxruntime session in which each call stays on its own thread."""
    extras.require("onnx", "onnxruntime")
    import onnxruntime

    stored = {}
    if (folder / DESCRIPTION).exists():
        with reading_json("export", folder / DESCRIPTION) as description:
            stored = description

    def content(name: str) -> bytes:
        return read_checked(folder / name, stored.get("checksums", {}).get(name))

    with reading(folder / TOKENIZER):
        backend = Tokenizer.from_str(content(TOKENIZER).decode())
        backend.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    with reading(folder / GRAPH):
        graph = content(GRAPH)
        apart = (folder / f"{GRAPH}.data").exists()  # the weights of a graph above 2 GB
        session = onnxruntime.InferenceSession(
            folder / GRAPH if apart else graph, options, disabled_optimizers=SLOWER_FUSED
        )
        about = session.get_modelmeta().custom_metadata_map
        labels = json.loads(about["labels"])
        stored = stored or migrate("export", about | {"labels": labels}, folder / GRAPH)
    with reading(folder / DESCRIPTION):
        spec = ModelSpec.from_description(stored, backend)
        spec.check_labels()
        if len(spec.labels) != len(labels):
            raise ValueError("the graph has another number of labels")
    return spec, session
