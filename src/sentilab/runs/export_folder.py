"""An export's files. Nothing here needs torch."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sentilab.config import ModelConfig
from sentilab.data.tokens import TextTokenizer
from sentilab.runs.formats import check_version, checksum, read_checked, reading
from sentilab.runs.spec import ModelSpec
from sentilab.utils import extras

FORMAT_VERSION = 2
GRAPH, TOKENIZER, CARD = "model.onnx", "tokenizer.json", "README.md"
DESCRIPTION = "export.json"  # since version 2
INPUTS, OUTPUT = ["input_ids", "attention_mask"], "probabilities"
ANY_LENGTH = 2**31
SLOWER_FUSED = ["SkipLayerNormFusion"]


def is_export(path: Path) -> bool:
    """A published model may have an ONNX file beside its config."""
    ours = (path / GRAPH).exists() or (path / DESCRIPTION).exists()
    return ours and not (path / "config.json").exists()


def write_description(folder: Path, spec: ModelSpec) -> None:
    checksums = {name: checksum((folder / name).read_bytes()) for name in (GRAPH, TOKENIZER)}
    stored = spec.describe() | {"format_version": FORMAT_VERSION, "checksums": checksums}
    (folder / DESCRIPTION).write_text(json.dumps(stored, indent=2), encoding="utf-8")


def load_export(folder: Path) -> tuple[ModelSpec, Any]:
    """-> its spec, and an onnxruntime session in which each call stays on its own thread."""
    extras.require("onnx", "onnxruntime")
    import onnxruntime

    stored = {}
    if (folder / DESCRIPTION).exists():
        with reading(folder / DESCRIPTION):
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            check_version(stored, FORMAT_VERSION, folder / DESCRIPTION)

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
        check_version(about, FORMAT_VERSION, folder / GRAPH)
        if not stored:  # the graph cuts long texts itself
            tokenizer = TextTokenizer(backend, ANY_LENGTH, "head", keep_padding=False)
            return ModelSpec(ModelConfig(), tokenizer, json.loads(about["labels"]), ""), session
    with reading(folder / DESCRIPTION):
        spec = ModelSpec.from_description(stored, backend)
        spec.check()
        if len(spec.labels) != len(json.loads(about["labels"])):
            raise ValueError("the graph has another number of labels")
    return spec, session
