"""This module makes a gate's training examples: whole texts, sentences and synthetic rows.

Each example comes with the linear model's evidence for each token. A linear model is overconfident
on the rows that it was fitted on, and a gate trained on that evidence would learn never to correct
it. So a training row's evidence is out-of-fold: it comes from the fit that left the row's fold out.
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
from sentilab.ensemble.ensemble import Ensemble, member_weight
from sentilab.ensemble.gate import LINEAR_SHARE
from sentilab.ensemble.wide import NgramClassifier
from sentilab.recipes.gate.objective import GateExample
from sentilab.recipes.gate.sentences import Sentences
from sentilab.recipes.gate.synthetic import SHIFTERS, Synthesiser, is_english
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.stages.linear_member import LinearMember
from sentilab.training.scoring import compute_logits
from sentilab.training.state import derive_seed
from sentilab.utils.threads import parallel_map

# A sentence's target is this share of its text's label. The remainder is the linear model's
# probability for the sentence, which is less noisy.
LABEL_SHARE = 0.3
SHIFTED_ODDS = 4  # A sentence that negates or contrasts is this many times as likely to be drawn.
MAX_SENTENCES, MAX_SYNTHETIC = 200_000, 100_000
SOURCE_TOKENS = 100  # This many tokens of real text are read for each synthetic row.
MAX_SOURCE_TOKENS = 6_000_000


@dataclass(frozen=True)
class GateExamples:
    """GateExamples makes the three kinds of example that train the gate in `ensemble`."""

    ensemble: Ensemble
    linear: LinearMember
    data: TokenizedData
    config: Config

    def texts(self, indices: np.ndarray) -> list[GateExample]:
        """Return the training rows at `indices` as examples. Each row must belong to a fold."""
        rows = self.data.train.take(indices)
        evidence = self._out_of_fold_evidence(rows.tokens, self.linear.folds[indices])
        soft = self.data.soft_targets
        targets = rows.targets if soft is None else soft[indices, 1]
        return [*map(GateExample, rows.tokens, evidence, targets.astype(float))]

    def sentences(self, indices: np.ndarray, count: int) -> list[GateExample]:
        """Return up to `count` random sentences of the training rows at `indices`, as examples.

        A text's label fits its sentences only loosely. Even so, these examples teach the gate how
        much a single sentence is worth.
        """
        train, sentences = self.data.train, Sentences(self.data.tokenizer)
        found = [(ids, index) for index in indices for ids in sentences.split(train.tokens[index])]
        # Sentences that negate or contrast are favoured, since they show where the rules behind the
        # synthetic rows fail.
        shifted = np.array(
            [sentences.word_mask(SHIFTERS)[ids].any() for ids, _ in found], dtype=bool
        )
        draws = np.random.default_rng(self._seed("sentences")).exponential(size=len(found))
        order = np.argsort(draws / np.where(shifted, SHIFTED_ODDS, 1))
        chosen = [found[place] for place in order[: min(count, MAX_SENTENCES)]]
        rows = [sentences.as_text(ids) for ids, _ in chosen]
        owners = np.array([index for _, index in chosen], dtype=int)
        evidence = self._out_of_fold_evidence(rows, self.linear.folds[owners])

        sizes = np.bincount(train.targets, minlength=2).clip(min=1)
        negative, positive = sizes * self.data.class_weights(self.config)
        prior = math.log(positive / negative)
        log_odds = np.array([_token_log_odds(per_token).sum() + prior for per_token in evidence])
        targets = LABEL_SHARE * train.targets[owners] + (1 - LABEL_SHARE) * expit(log_odds)
        return [*map(GateExample, rows, evidence, targets)]

    def synthetic(self, count: int) -> list[GateExample]:
        """Return up to `count` examples of negation, contrast and digression that are made by rule.

        The rules hold only for English text whose classes are sentiments. Other data gets [].
        """
        data, count = self.data, min(count, MAX_SYNTHETIC)
        sentences = Sentences(data.tokenizer)
        if not (count and are_sentiments(data.labels) and is_english(sentences, data.train.tokens)):
            return []
        source = data.train.tokens + data.unlabeled
        order = np.random.default_rng(self._seed("source")).permutation(len(source))
        read = np.cumsum([len(source[index]) for index in order])
        source = [source[i] for i in order[read <= min(SOURCE_TOKENS * count, MAX_SOURCE_TOKENS)]]
        model = self.linear.fold_models[0]
        # The rules need log-odds that favour the positive class, which may be class 0.
        sign = 1 if label_key(data.labels[1]).startswith("pos") else -1

        def weigh(rows: TokenRows) -> list[np.ndarray]:
            return [sign * _token_log_odds(per_token) for per_token in self._evidence(model, rows)]

        generated = Synthesiser(sentences, source, weigh, self._seed("synthetic")).rows(count)
        rows = [ids for ids, _ in generated]
        log_odds = sign * np.array([odds for _, odds in generated])

        # The student and the linear model misread these rows, so the gate's targets must compensate
        # for their shares of the final log-odds.
        if generated and "student" in self.ensemble.members:
            share = member_weight(self.ensemble.weights["student"], torch.tensor([*map(len, rows)]))
            student_log_odds = np.diff(compute_logits(self.ensemble.members["student"], rows))[:, 0]
            log_odds = _residual_target(log_odds, student_log_odds, np.asarray(share))
        evidence = self._evidence(model, rows)
        bias = self.linear.weights[0] * model.bias.diff().item()
        linear_log_odds = np.array([bias + _token_log_odds(row).sum() for row in evidence])
        log_odds = _residual_target(log_odds, linear_log_odds, LINEAR_SHARE)
        return [*map(GateExample, rows, evidence, expit(log_odds))]

    def _seed(self, name: str) -> int:
        return derive_seed(self.config.seed, name)

    def _out_of_fold_evidence(self, rows: TokenRows, folds: np.ndarray) -> list[np.ndarray]:
        """Return each row's evidence from the linear model that left the row's fold out."""
        found: dict[int, np.ndarray] = {}
        for fold, model in enumerate(self.linear.fold_models):
            inside = np.flatnonzero(folds == fold)
            evidence = self._evidence(model, [rows[index] for index in inside])
            found |= zip(inside, evidence, strict=True)
        return [found[index] for index in range(len(rows))]

    def _evidence(self, model: NgramClassifier, rows: TokenRows) -> list[np.ndarray]:
        """Return the linear model's evidence [tokens, 4] for each row. See ensemble/gate.py."""
        gate = self.ensemble.members["gate"]

        @torch.no_grad()
        def batch_evidence(indices: list[int]) -> dict[int, np.ndarray]:
            padded = gate.evidence(*pad([rows[index] for index in indices]), model).numpy()
            return {i: row[: len(rows[i])] for i, row in zip(indices, padded, strict=True)}

        found: dict[int, np.ndarray] = {}
        for part in parallel_map(batch_evidence, list(batches_by_length(rows))):
            found |= part
        return [found[index] for index in range(len(rows))]


def _token_log_odds(evidence: np.ndarray) -> np.ndarray:
    """Return each token's contribution to the log-odds, from its evidence [tokens, 4]."""
    return evidence[:, :3].sum(axis=1) / math.sqrt(max(1, evidence[:, 3].sum()))


def _residual_target(
    wanted: np.ndarray, other: np.ndarray, share: np.ndarray | float
) -> np.ndarray:
    """Return the log-odds that the gate must give, for a blend with `other` to equal `wanted`.

    `other` holds another model's log-odds. The result is the x for which (1 - share) * x + share *
    other equals `wanted`.
    """
    return (wanted - share * other) / (1 - share)
