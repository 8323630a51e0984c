"""What a gate learns from: whole texts, their sentences, and synthetic ones.

A linear model is too sure of the rows that it was fitted on, and a gate would learn to leave it
alone. So each row's evidence comes from the fit that left its fold out.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from sentilab.config import Config
from sentilab.data.batches import pad
from sentilab.data.labels import are_sentiments, label_key
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.ensemble.ensemble import Ensemble, weight_at
from sentilab.ensemble.gate import LINEAR_SHARE
from sentilab.ensemble.wide import NgramClassifier
from sentilab.recipes.gate.objective import GateExample
from sentilab.recipes.gate.sentences import Sentences
from sentilab.recipes.gate.synthetic import SHIFTERS, Synthesiser, is_english
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.steps.linear_member import LinearMember
from sentilab.training.scoring import compute_logits
from sentilab.training.state import derive_seed
from sentilab.utils.threads import one_for_each_core

LABEL_SHARE = 0.3  # of a sentence's target; the linear model's own verdict steadies the rest
SHIFTED_ODDS = 4  # how much likelier a sentence is drawn if it negates or contrasts
MAX_SENTENCES, MAX_SYNTHETIC = 200_000, 100_000
SOURCE_TOKENS = 100  # that are read for each synthetic row
MAX_SOURCE_TOKENS = 6_000_000


@dataclass(frozen=True)
class GateExamples:
    ensemble: Ensemble
    linear: LinearMember
    data: TokenizedData
    config: Config

    def texts(self, indices: np.ndarray) -> list[GateExample]:
        """The training rows at `indices`, each of which some fold holds out."""
        rows = self.data.train.take(indices)
        evidence = self._out_of_fold(rows.tokens, self.linear.folds[indices])
        return [*map(GateExample, rows.tokens, evidence, rows.targets.astype(float))]

    def sentences(self, indices: np.ndarray, count: int) -> list[GateExample]:
        """A text's label fits its sentences only loosely, but shows what one sentence is worth."""
        train, sentences = self.data.train, Sentences(self.data.tokenizer)
        found = [(ids, index) for index in indices for ids in sentences.of(train.tokens[index])]
        # Those that negate or contrast are favoured: they show where the synthetic rules fail.
        shifted = np.array([sentences.words(SHIFTERS)[ids].any() for ids, _ in found], dtype=bool)
        waits = np.random.default_rng(self._seed("sentences")).exponential(size=len(found))
        order = np.argsort(waits / np.where(shifted, SHIFTED_ODDS, 1))
        chosen = [found[place] for place in order[: min(count, MAX_SENTENCES)]]
        rows = [sentences.as_text(ids) for ids, _ in chosen]
        owners = np.array([index for _, index in chosen], dtype=int)
        evidence = self._out_of_fold(rows, self.linear.folds[owners])

        sizes = np.bincount(train.targets, minlength=2).clip(min=1)
        negative, positive = sizes * self.data.class_weights(self.config)
        prior = math.log(positive / negative)
        log_odds = np.array([_token_log_odds(one).sum() + prior for one in evidence])
        targets = LABEL_SHARE * train.targets[owners] + (1 - LABEL_SHARE) * expit(log_odds)
        return [*map(GateExample, rows, evidence, targets)]

    def synthetic(self, count: int) -> list[GateExample]:
        """None unless the rules are sound: for English text whose classes are sentiments."""
        data, count = self.data, min(count, MAX_SYNTHETIC)
        sentences = Sentences(data.tokenizer)
        if not (count and are_sentiments(data.labels) and is_english(sentences, data.train.tokens)):
            return []
        source = data.train.tokens + data.unlabeled
        order = np.random.default_rng(self._seed("source")).permutation(len(source))
        read = np.cumsum([len(source[index]) for index in order])
        source = [source[i] for i in order[read <= min(SOURCE_TOKENS * count, MAX_SOURCE_TOKENS)]]
        model = self.linear.fold_models[0]
        sign = 1 if label_key(data.labels[1]).startswith("pos") else -1

        def weigh(rows: TokenRows) -> list[np.ndarray]:
            return [sign * _token_log_odds(one) for one in self._evidence(model, rows)]

        made = Synthesiser(sentences, source, weigh, self._seed("synthetic")).rows(count)
        rows, log_odds = [ids for ids, _ in made], sign * np.array([odds for _, odds in made])

        # The student and the linear model misread these rows, so the gate must make up for them.
        if made and "student" in self.ensemble.members:
            share = weight_at(self.ensemble.weights["student"], torch.tensor([*map(len, rows)]))
            of_student = np.diff(compute_logits(self.ensemble.members["student"], rows))[:, 0]
            log_odds = _residual_target(log_odds, of_student, np.asarray(share))
        evidence = self._evidence(model, rows)
        bias = self.linear.weights[0] * model.bias.diff().item()
        of_linear = np.array([bias + _token_log_odds(one).sum() for one in evidence])
        log_odds = _residual_target(log_odds, of_linear, LINEAR_SHARE)
        return [*map(GateExample, rows, evidence, expit(log_odds))]

    def _seed(self, name: str) -> int:
        return derive_seed(self.config.seed, name)

    def _out_of_fold(self, rows: TokenRows, folds: np.ndarray) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for fold, model in enumerate(self.linear.fold_models):
            inside = np.flatnonzero(folds == fold)
            evidence = self._evidence(model, [rows[index] for index in inside])
            found |= zip(inside, evidence, strict=True)
        return [found[index] for index in range(len(rows))]

    def _evidence(self, model: NgramClassifier, rows: TokenRows) -> list[np.ndarray]:
        gate = self.ensemble.members["gate"]

        @torch.no_grad()
        def of_batch(indices: list[int]) -> dict[int, np.ndarray]:
            padded = gate.evidence(*pad([rows[index] for index in indices]), model).numpy()
            return {i: one[: len(rows[i])] for i, one in zip(indices, padded, strict=True)}

        found: dict[int, np.ndarray] = {}
        for part in one_for_each_core(of_batch, list(batches_by_length(rows))):
            found |= part
        return [found[index] for index in range(len(rows))]


def _token_log_odds(evidence: np.ndarray) -> np.ndarray:
    """Each token's part in the linear model's log-odds."""
    return evidence[:, :3].sum(axis=1) / math.sqrt(max(1, evidence[:, 3].sum()))


def _residual_target(
    wanted: np.ndarray, other: np.ndarray, share: np.ndarray | float
) -> np.ndarray:
    """The x for which (1 - share) x + share other = wanted."""
    return (wanted - share * other) / (1 - share)
