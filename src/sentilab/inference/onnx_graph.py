"""A classifier as one ONNX graph, from a tokenizer's output to probabilities."""

import json
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from sentilab.model.fast.layout import Padded
from sentilab.model.fast.packed import PaddedWindows
from sentilab.runs.saved_model import ModelSpec

FORMAT_VERSION = 1
INPUTS, OUTPUT = ["input_ids", "attention_mask"], "probabilities"


class Standalone(nn.Module):
    """Also does what `TextTokenizer.truncate_and_pad` does, which no tokenizer.json can express."""

    def __init__(self, spec: ModelSpec, classifier: nn.Module) -> None:
        super().__init__()
        self.spec, self.classifier = spec, classifier

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        text, window, given = self.spec.tokenizer, self.spec.config.window_size, input_ids.shape[1]
        width = text.max_length if text.keep_padding else torch.sym_min(given, text.max_length)
        if window:
            width = (width + window - 1) // window * window
        positions = torch.arange(width)
        full_lengths = attention_mask.sum(dim=1, keepdim=True)
        lengths = full_lengths.clamp(max=text.max_length)
        skipped = (full_lengths - lengths) * (positions >= text.max_length - text.tail)
        real = positions < lengths
        ids = torch.where(real, input_ids.gather(1, (positions + skipped) * real), text.pad_id)
        lengths = (lengths.clamp(min=text.max_length) if text.keep_padding else lengths)[:, 0]
        layout = (PaddedWindows if window else Padded)(ids, lengths, window)
        if self.spec.config.is_linear:
            logits = self.classifier(ids, lengths)
        else:
            logits = self.classifier(ids, lengths, layout)
        return (logits / self.spec.temperature).softmax(dim=1)


def write_graph(spec: ModelSpec, classifier: nn.Module, path: Path) -> None:
    example = torch.ones(2, 3, 3 * max(spec.config.window_size, 4), dtype=torch.int64).unbind()
    free = {0: "batch", 1: "length"}
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program = torch.onnx.export(
            Standalone(spec, classifier).eval(),
            example,
            input_names=INPUTS,
            output_names=[OUTPUT],
            dynamic_shapes=(free, free),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    about = {"format_version": str(FORMAT_VERSION), "labels": json.dumps(spec.labels)}
    program.model.metadata_props.update(about)
    program.save(path)
