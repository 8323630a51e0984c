"""This module names the files of an ONNX export, and loads an export without torch."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sentilab.runs.formats import as_json, checksum, open_stored_json, read_with_checksum
from sentilab.runs.migrations import migrate
from sentilab.runs.spec import ModelSpec
from sentilab.utils import extras
from sentilab.utils.files import explain_read_errors

GRAPH, TOKENIZER, CARD = "model.onnx", "tokenizer.json", "README.md"
DESCRIPTION = "export.json"
GRAPH_VERSION = 2  # This is the last version of the export format that changed the graph itself.
INPUTS, OUTPUT = ["input_ids", "attention_mask"], "probabilities"
LOGITS = "logits"  # A regressor's graph has this second output, which explanations need.
DISABLED_OPTIMIZERS = ["SkipLayerNormFusion"]  # These onnxruntime optimisations slow a graph down.


def is_export(path: Path) -> bool:
    """Return whether a folder is one of sentilab's ONNX exports.

    A published model may also have a model.onnx, but its config.json sets it apart.
    """
    has_export_files = (path / GRAPH).exists() or (path / DESCRIPTION).exists()
    return has_export_files and not (path / "config.json").exists()


def write_description(folder: Path, spec: ModelSpec) -> None:
    """Write export.json, with the spec and the checksums of the folder's graph and tokenizer."""
    checksums = {name: checksum((folder / name).read_bytes()) for name in (GRAPH, TOKENIZER)}
    description = as_json("export", spec.describe() | {"checksums": checksums})
    (folder / DESCRIPTION).write_text(description, encoding="utf-8")


def load_export(folder: Path) -> tuple[ModelSpec, Any]:
    """Return an export's spec, and an onnxruntime session for its graph.

    Each call to the session runs on the calling thread alone.
    """
    extras.require("onnx", "onnxruntime")
    import onnxruntime

    stored = {}
    if (folder / DESCRIPTION).exists():
        with open_stored_json("export", folder / DESCRIPTION) as description:
            stored = description

    def content(name: str) -> bytes:
        return read_with_checksum(folder / name, stored.get("checksums", {}).get(name))

    with explain_read_errors(folder / TOKENIZER):
        backend = Tokenizer.from_str(content(TOKENIZER).decode())
        backend.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    with explain_read_errors(folder / GRAPH):
        graph = content(GRAPH)
        # A graph above 2 GB keeps its weights in a separate file.
        has_data_file = (folder / f"{GRAPH}.data").exists()
        session = onnxruntime.InferenceSession(
            folder / GRAPH if has_data_file else graph,
            options,
            disabled_optimizers=DISABLED_OPTIMIZERS,
        )
        metadata = session.get_modelmeta().custom_metadata_map
        labels = json.loads(metadata["labels"])
        stored = stored or migrate("export", metadata | {"labels": labels}, folder / GRAPH)
    with explain_read_errors(folder / DESCRIPTION):
        spec = ModelSpec.from_description(stored, backend)
        spec.check_labels()
        if len(spec.labels) != len(labels):
            raise ValueError("its number of labels differs from the graph's")
    return spec, session
