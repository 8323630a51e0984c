"""A classifier as one ONNX graph, from a tokenizer's output to probabilities."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.ensemble.cascade import Cascade
from sentilab.ensemble.ensemble import Ensemble
from sentilab.export.portable import portable
from sentilab.model.block import TransformerBlock
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.layouts import Layout, Padded, padding_mask
from sentilab.model.packing import PaddedWindows
from sentilab.model.state_space import State, StateSpace, as_attention
from sentilab.model.transformer import Transformer
from sentilab.runs.export_folder import GRAPH_VERSION, INPUTS, LOGITS, OUTPUT
from sentilab.runs.spec import ModelSpec
from sentilab.training.scoring import Forward

FOLDED = 256  # elements at most. Folding a larger constant would undo its compact form


class DenseExperts(nn.Module):
    """A graph has fixed paths, so every expert reads every token, most with the weight 0."""

    def __init__(self, layer: MixtureOfExperts) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, mask: object) -> Tensor:
        probabilities, weights, chosen = self.layer.route(x)
        shares = torch.zeros_like(probabilities).scatter(-1, chosen, weights)
        answers = torch.stack([expert(x) for expert in self.layer.experts], dim=-1)
        return (answers * shares.unsqueeze(-2)).sum(dim=-1)


def _in_one_chunk(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """A graph has no loop over chunks, so its time is quadratic in the length."""
    return as_attention(x, log_a, b, c), h


def _padded(ids: Tensor, lengths: Tensor, config: ModelConfig) -> Layout:
    in_whole_windows = config.window and (config.context or 0) % config.window == 0
    return (PaddedWindows if in_whole_windows else Padded)(padding_mask(ids, lengths))


class TracedCascade(Cascade):
    def ask(self, member: Forward, ids: Tensor, lengths: Tensor, margins: Tensor) -> Tensor:
        """A graph cannot skip the member, so it always asks about one text at least."""
        shares = self.share(margins, lengths).flatten()
        asked = (shares > 0) | (torch.arange(ids.shape[0]) == shares.argmax())
        rows = asked.nonzero().flatten()
        torch._check(rows.shape[0] > 0)
        return torch.zeros_like(margins).index_copy(0, rows, member(ids[rows], lengths[rows]))


def _without_branches(model: nn.Module) -> nn.Module:
    for part in [*model.modules()]:
        if isinstance(part, Transformer):
            part.choose_layout = _padded
        elif isinstance(part, Ensemble) and part.cascade:
            part.cascade = TracedCascade(**vars(part.cascade))
        elif isinstance(part, StateSpace):
            part.scan = _in_one_chunk
        elif isinstance(part, TransformerBlock) and isinstance(part.feed_forward, MixtureOfExperts):
            part.feed_forward = DenseExperts(part.feed_forward)
    return model


class Standalone(nn.Module):
    """Also does what `TextTokenizer.truncate_and_pad` does, which no tokenizer.json can express."""

    def __init__(self, spec: ModelSpec, classifier: nn.Module) -> None:
        super().__init__()
        self.spec, self.task = spec, spec.labelled_task()
        self.classifier: Any = _without_branches(portable(classifier, self.task.exclusive))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        text, window, given = self.spec.tokenizer, self.spec.config.window_size, input_ids.shape[1]
        width = text.max_length if text.keep_padding else torch.sym_min(given, text.max_length)
        width = torch.sym_max(width, 1)  # GPT-2's tokenizer gives an empty text no token
        input_ids = nn.functional.pad(input_ids, (0, 1))
        if window:
            width = (width + window - 1) // window * window
        positions = torch.arange(width)
        full_lengths = attention_mask.sum(dim=1, keepdim=True)
        lengths = full_lengths.clamp(max=text.max_length)
        skipped = (full_lengths - lengths) * (positions >= text.max_length - text.tail)
        real = positions < lengths
        ids = torch.where(real, input_ids.gather(1, (positions + skipped) * real), text.pad_id)
        lengths = (lengths.clamp(min=text.max_length) if text.keep_padding else lengths)[:, 0]
        logits = self.classifier.fast_logits(ids, lengths)
        probabilities = self.task.probabilities(logits)
        return (probabilities, logits) if self.task.cuts_outputs else probabilities


def _divide(a: Any, b: Any) -> Any:
    """No model divides a negative integer, so // takes one node in place of eight."""
    from onnxscript import opset18

    return opset18.Div(a, b)


def write_graph(spec: ModelSpec, classifier: nn.Module, path: Path) -> None:
    from onnxscript.optimizer import optimize

    example = torch.ones(2, 3, 3 * max(spec.config.window_size, 4), dtype=torch.int64).unbind()
    free = {0: "batch", 1: "length"}
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program = torch.onnx.export(
            Standalone(spec, classifier).eval(),
            example,
            input_names=INPUTS,
            output_names=[OUTPUT, LOGITS] if spec.labelled_task().cuts_outputs else [OUTPUT],
            dynamic_shapes=(free, free),
            dynamo=True,
            custom_translation_table={torch.ops.aten.floor_divide.default: _divide},
            optimize=False,
            verbose=False,
        )
    assert program is not None
    optimize(program.model, input_size_limit=FOLDED)
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    about = {"format_version": GRAPH_VERSION, "labels": spec.labels}
    about |= spec.labelled_task().for_graph(spec.labels)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in about.items()})
    program.save(path)
