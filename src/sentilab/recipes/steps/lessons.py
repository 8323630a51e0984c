"""What a gate learns from: whole texts, their sentences, and synthetic ones.

A linear model is too sure of the rows that it was fitted on, and a gate would learn to leave it
alone. So each row's evidence comes from the fit that held its fold out.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from sentilab.data.batches import pad
from sentilab.data.labels import are_sentiments, label_key
from sentilab.data.sentences import Sentences
from sentilab.data.synthetic import SHIFTERS, Synthesiser, is_english
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import GatedClassifier
from sentilab.model.gate import LINEAR_SHARE, students_share
from sentilab.model.wide import NgramClassifier
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.wide import Wide
from sentilab.training.gating import Lesson
from sentilab.training.state import derive_seed
from sentilab.utils.threads import one_for_each_core

LABEL_SHARE = 0.3  # of a sentence's target; the linear model's own verdict steadies the rest
SHIFTED_ODDS = 4
MAX_SENTENCES, MAX_SYNTHETIC = 200_000, 100_000
SOURCE_TOKENS = 100  # that are read for each synthetic row
MAX_SOURCE_TOKENS = 6_000_000


@dataclass
class Lessons:
    context: RunContext
    wide: Wide
    model: GatedClassifier

    def texts(self, indices: np.ndarray) -> list[Lesson]:
        """The training rows at `indices`, which are held out."""
        rows = [self.context.train.tokens[index] for index in indices]
        evidence = self._out_of_fold(rows, self.wide.folds[indices])
        return [*map(Lesson, rows, evidence, self.context.train.targets[indices].astype(float))]

    def sentences(self, indices: np.ndarray, count: int) -> list[Lesson]:
        """A text's label fits its sentences only loosely, but shows what one sentence is worth."""
        train, sentences = self.context.train, Sentences(self.context.spec.tokenizer)
        found = [(ids, index) for index in indices for ids in sentences.of(train.tokens[index])]
        # Those that negate or contrast are favoured: they show where the synthetic rules fail.
        shifted = np.array([sentences.words(SHIFTERS)[ids].any() for ids, _ in found], dtype=bool)
        waits = np.random.default_rng(self._seed("sentences")).exponential(size=len(found))
        order = np.argsort(waits / np.where(shifted, SHIFTED_ODDS, 1))
        chosen = [found[place] for place in order[: min(count, MAX_SENTENCES)]]
        rows = [sentences.as_text(ids) for ids, _ in chosen]
        owners = np.array([index for _, index in chosen], dtype=int)
        evidence = self._out_of_fold(rows, self.wide.folds[owners])
        sizes = np.bincount(train.targets, minlength=2).clip(min=1) * self.context.class_weights
        log_odds = np.array([_terms(own).sum() + math.log(sizes[1] / sizes[0]) for own in evidence])
        targets = LABEL_SHARE * train.targets[owners] + (1 - LABEL_SHARE) * expit(log_odds)
        return [*map(Lesson, rows, evidence, targets)]

    def synthetic(self, count: int) -> list[Lesson]:
        """None unless the rules are sound: for English text whose classes are sentiments."""
        context, count = self.context, min(count, MAX_SYNTHETIC)
        labels, sentences = context.spec.labels, Sentences(context.spec.tokenizer)
        if not (count and are_sentiments(labels) and is_english(sentences, context.train.tokens)):
            return []
        source = context.train.tokens + context.unlabeled
        order = np.random.default_rng(self._seed("source")).permutation(len(source))
        read = np.cumsum([len(source[index]) for index in order])
        source = [source[i] for i in order[read <= min(SOURCE_TOKENS * count, MAX_SOURCE_TOKENS)]]
        model, sign = self.wide.without[0], 1 if label_key(labels[1]).startswith("pos") else -1

        def weigh(rows: TokenRows) -> list[np.ndarray]:
            return [sign * _terms(own) for own in self._evidence(model, rows)]

        made = Synthesiser(sentences, source, weigh, self._seed("synthetic")).rows(count)
        rows, log_odds = [ids for ids, _ in made], sign * np.array([odds for _, odds in made])
        # The other parts of the model misread these rows, so the gate must outvote them.
        if made and self.model.student is not None:
            share = students_share(torch.tensor([*map(len, rows)])).numpy()
            of_student = np.diff(compute_logits(self.model.student, rows))[:, 0]
            log_odds = _outvoting(log_odds, of_student, share)
        evidence, bias = self._evidence(model, rows), self.wide.scale * model.bias.diff().item()
        of_linear = np.array([bias + _terms(own).sum() for own in evidence])
        log_odds = _outvoting(log_odds, of_linear, LINEAR_SHARE)
        return [*map(Lesson, rows, evidence, expit(log_odds))]

    def _seed(self, name: str) -> int:
        return derive_seed(self.context.config.seed, name)

    def _out_of_fold(self, rows: TokenRows, folds: np.ndarray) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for fold, model in self.wide.without.items():
            own = np.flatnonzero(folds == fold)
            found |= zip(own, self._evidence(model, [rows[index] for index in own]), strict=True)
        return [found[index] for index in range(len(rows))]

    def _evidence(self, model: NgramClassifier, rows: TokenRows) -> list[np.ndarray]:
        @torch.no_grad()
        def of_batch(indices: list[int]) -> dict[int, np.ndarray]:
            padded = self.model.evidence(*pad([rows[index] for index in indices]), model).numpy()
            return {i: own[: len(rows[i])] for i, own in zip(indices, padded, strict=True)}

        found: dict[int, np.ndarray] = {}
        for part in one_for_each_core(of_batch, list(batches_by_length(rows))):
            found |= part
        return [found[index] for index in range(len(rows))]


def _terms(evidence: np.ndarray) -> np.ndarray:
    """Each token's part in the linear model's log-odds."""
    return evidence[:, :3].sum(axis=1) / math.sqrt(max(1, evidence[:, 3].sum()))


def _outvoting(wanted: np.ndarray, other: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """The x for which (1 - share) x + share other = wanted."""
    return (wanted - share * other) / (1 - share)
