"""This module writes a classifier as one ONNX graph, from token ids to probabilities.

The graph is traced, so it cannot loop or branch on its input. The parts of a model that do so are
first replaced.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.ensemble.cascade import Cascade
from sentilab.ensemble.ensemble import Ensemble
from sentilab.export.portable import portable_copy
from sentilab.model.block import TransformerBlock
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.layouts import Layout, Padded, padding_mask
from sentilab.model.packing import PaddedWindows
from sentilab.model.state_space import State, StateSpace, scan_as_attention
from sentilab.model.transformer import Transformer
from sentilab.runs.export_folder import GRAPH_VERSION, INPUTS, LOGITS, OUTPUT
from sentilab.runs.spec import ModelSpec
from sentilab.training.scoring import Forward

# Constant folding is limited to this many elements, since it would expand the quantised tables.
MAX_FOLDED_ELEMENTS = 256


class DenseExperts(nn.Module):
    """This mixture of experts runs every expert on every token, since a graph cannot route.

    The experts that the router did not choose get the weight 0.
    """

    def __init__(self, layer: MixtureOfExperts) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, mask: object) -> Tensor:
        probabilities, weights, chosen = self.layer.route(x)
        shares = torch.zeros_like(probabilities).scatter(-1, chosen, weights)
        answers = torch.stack([expert(x) for expert in self.layer.experts], dim=-1)
        return (answers * shares.unsqueeze(-2)).sum(dim=-1)


def _scan_in_one_chunk(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """Run a state space layer's scan over the whole text as one chunk.

    A graph cannot loop over chunks, so the time is quadratic in the text's length.
    """
    return scan_as_attention(x, log_a, b, c), h


def _padded_layout(ids: Tensor, lengths: Tensor, config: ModelConfig) -> Layout:
    """Return a layout that pads all of a batch's texts to the same length.

    This replaces `Transformer.choose_layout`, which may pack the texts according to their lengths.
    A traced graph cannot do that.
    """
    in_whole_windows = config.window and (config.context or 0) % config.window == 0
    return (PaddedWindows if in_whole_windows else Padded)(padding_mask(ids, lengths))


class TracedCascade(Cascade):
    """This cascade can be traced. A cascade asks a costly member only about uncertain texts."""

    def run_member(self, member: Forward, ids: Tensor, lengths: Tensor, margins: Tensor) -> Tensor:
        """Return the member's logits for the uncertain texts, and 0 for the other texts.

        A graph cannot skip the member, so the member always gets at least one text.
        """
        shares = self.share(margins, lengths).flatten()
        asked = (shares > 0) | (torch.arange(ids.shape[0]) == shares.argmax())
        rows = asked.nonzero().flatten()
        torch._check(rows.shape[0] > 0)
        return torch.zeros_like(margins).index_copy(0, rows, member(ids[rows], lengths[rows]))


def _remove_branches(model: nn.Module) -> nn.Module:
    """Replace each part of a model that loops or branches on its input, and return the model."""
    for part in [*model.modules()]:
        if isinstance(part, Transformer):
            part.choose_layout = _padded_layout
        elif isinstance(part, Ensemble) and part.cascade:
            part.cascade = TracedCascade(**vars(part.cascade))
        elif isinstance(part, StateSpace):
            part.scan = _scan_in_one_chunk
        elif isinstance(part, TransformerBlock) and isinstance(part.feed_forward, MixtureOfExperts):
            part.feed_forward = DenseExperts(part.feed_forward)
    return model


class StandaloneClassifier(nn.Module):
    """This wrapper computes what the graph does, from a tokenizer's output to probabilities.

    It also does the work of `TextTokenizer.truncate_and_pad`, which tokenizer.json cannot express.
    """

    def __init__(self, spec: ModelSpec, classifier: nn.Module) -> None:
        super().__init__()
        self.spec, self.task = spec, spec.labelled_task()
        self.classifier: Any = _remove_branches(portable_copy(classifier, self.task))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """Return the task's outputs for token ids [B, L] and their attention mask [B, L].

        A task that clips its outputs to a scale also gets the logits, as a second output.
        """
        text, window, given = self.spec.tokenizer, self.spec.config.window_size, input_ids.shape[1]
        width = text.max_length if text.keep_padding else torch.sym_min(given, text.max_length)
        width = torch.sym_max(width, 1)  # GPT-2's tokenizer gives an empty text no token.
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
        probabilities = self.task.outputs(logits)
        return (probabilities, logits) if self.task.clips_outputs else probabilities


def _divide(a: Any, b: Any) -> Any:
    """Return ONNX's integer division of `a` by `b`, as the translation of Python's `//`.

    The two agree, since no model divides a negative integer. This takes one node instead of eight.
    """
    from onnxscript import opset18

    return opset18.Div(a, b)


def write_graph(spec: ModelSpec, classifier: nn.Module, path: Path) -> None:
    """Write a classifier to `path` as an ONNX graph, with its labels in the metadata."""
    from onnxscript.optimizer import optimize

    example = torch.ones(2, 3, 3 * max(spec.config.window_size, 4), dtype=torch.int64).unbind()
    dynamic_axes = {0: "batch", 1: "length"}
    # The exporter warns of its own deprecated calls.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            StandaloneClassifier(spec, classifier).eval(),
            example,
            input_names=INPUTS,
            output_names=[OUTPUT, LOGITS] if spec.labelled_task().clips_outputs else [OUTPUT],
            dynamic_shapes=(dynamic_axes, dynamic_axes),
            dynamo=True,
            custom_translation_table={torch.ops.aten.floor_divide.default: _divide},
            optimize=False,
            verbose=False,
        )
    assert program is not None
    optimize(program.model, input_size_limit=MAX_FOLDED_ELEMENTS)
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()  # This holds stack traces, which reveal local paths.
    metadata = {"format_version": GRAPH_VERSION, "labels": spec.labels}
    metadata |= spec.labelled_task().graph_metadata(spec.labels)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    program.save(path)
