"""Synthetic rows that show how English negates, contrasts and digresses.

Reviews teach little of that: most of their words agree with their label. These rows are made by
rule from a corpus's own sentences, and a linear model's opinion of those. The rules name only
function words. Each row comes with the log-odds that it is positive.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sentilab.data.tokens import TokenRows, token_counts
from sentilab.recipes.gate.negation import COPULAS, NEGATING, Negator
from sentilab.recipes.gate.sentences import Sentences

Row = tuple[np.ndarray, float]
Weigh = Callable[[TokenRows], list[np.ndarray]]  # each token's log-odds, for texts with markers

ENGLISH, ENGLISH_SHARE = "the and of to is it this that was", 0.08  # of the tokens
SHIFTERS = f"{NEGATING} but however although though yet if despite ?"
OF_AN_OPINION = "i my me you we movie film this"
CLAUSE_ENDS = ", ; : ( )"
BEFORE_A_FRAGMENT = [*["Not"] * 6, "Never", "Hardly", "Not really", "Not very"]
CONTRASTS = [*[", but"] * 7, "but", "but", ". But", ", yet", ". However,"]
CONCESSIONS = ["Although", "Though", "Even though", "While"]
CONJUNCTIONS = [", and", ",", ".", "and"]
SHORT, FRAGMENT = 22, 5  # tokens
POLAR, NEUTRAL = 0.6, 0.75  # quantiles of a sentence's strength, above and below
SCOPE = 3  # tokens after a negator, which must hold most of a sentence's evidence
DENIED_BLAME = 0.5  # "not bad" is fainter praise than "not good" is blame
CONCEDED = -0.15  # what is conceded before "but" counts, if anything, for the other side
SHARES = 10, 3, 10, 3  # of negations, fragments, contrasts and digressions


def is_english(sentences: Sentences, rows: TokenRows) -> bool:
    counts = token_counts(rows, len(sentences.spellings))
    return counts[sentences.words(ENGLISH)].sum() >= ENGLISH_SHARE * counts.sum()


@dataclass
class Sentence:
    ids: np.ndarray
    evidence: np.ndarray  # each token's part in the log-odds
    log_odds: float


class Synthesiser:
    def __init__(self, sentences: Sentences, source: TokenRows, weigh: Weigh, seed: int) -> None:
        self.sentences, self.weigh, self.random = sentences, weigh, random.Random(seed)
        self.negator, words = Negator(sentences, self.random), sentences.words
        found = [ids for row in source for ids in sentences.of(row)]
        plain = [ids for ids in found if not words(SHIFTERS)[ids].any()]
        short = self._weighed([ids for ids in plain if len(ids) <= SHORT])
        plot = self._weighed([ids for ids in plain[::4] if not words(OF_AN_OPINION)[ids].any()])
        strengths = [abs(one.log_odds) for one in short] or [0.0]
        polar, neutral = np.quantile(strengths, [POLAR, NEUTRAL])
        self.polar = _by_sign([one for one in short if abs(one.log_odds) > polar])
        self.plot = _by_sign([one for one in plot if abs(one.log_odds) < neutral])
        predicates = self._weighed([end for ids in plain if len(end := self._predicate(ids))])
        self.fragments = [one for one in predicates if abs(one.log_odds) > polar / 2]

    def _weighed(self, rows: TokenRows) -> list[Sentence]:
        opening = self.sentences.tokenizer.opening
        weighed = zip(rows, self.weigh([*map(self.sentences.as_text, rows)]), strict=True)
        return [
            Sentence(ids, log_odds[opening:][: len(ids)], float(log_odds.sum()))
            for ids, log_odds in weighed
        ]

    def _predicate(self, ids: np.ndarray) -> np.ndarray:
        """The few words after a closing "is", which can stand alone: "A real treat." """
        end = ids[-FRAGMENT - 1 :]
        verbs = np.flatnonzero(self.sentences.words(COPULAS)[end[:-2]])
        return end[verbs[-1] + 1 :] if len(verbs) else end[:0]

    def negations(self) -> list[Row]:
        """Minimal pairs: "It is dull." and "It is not dull." """
        rows = []
        for one in (*self.polar[0], *self.polar[1]):
            parts, start = self.negator(one.ids) or ([], 0)
            before, scope = one.evidence[:start].sum(), one.evidence[start : start + SCOPE].sum()
            in_scope = scope / one.log_odds > 0.6 and abs(before / one.log_odds) < 0.3
            if parts and in_scope and not self.sentences.words(CLAUSE_ENDS)[one.ids[start:]].any():
                rows += self._pair(one, parts)
        return rows

    def negated_fragment(self) -> Row:
        """ "Dull." or "Not dull.", and at times without the full stop."""
        one = self.random.choice(self.fragments)
        one = Sentence(one.ids[: self.random.choice([None, None, -1])], one.evidence, one.log_odds)
        negator = self.sentences.phrase(self.random.choice(BEFORE_A_FRAGMENT))
        return self.random.choice(self._pair(one, [negator, one.ids]))

    def _pair(self, one: Sentence, negated: list[np.ndarray]) -> list[Row]:
        flipped = -one.log_odds * (1 if one.log_odds > 0 else DENIED_BLAME)
        return [self._row(flipped, *negated), self._row(one.log_odds, one.ids)]

    def contrast(self) -> Row:
        """Opposite opinions. After "but" the second decides, and after "and" both count."""
        first, second = map(self.random.choice, self.random.sample(self.polar, 2))
        log_odds, opening = second.log_odds + CONCEDED * first.log_odds, []
        if (kind := self.random.random()) < 0.6:
            link = self.random.choice(CONTRASTS)
        elif kind < 0.7:
            opening, link = [self.sentences.phrase(self.random.choice(CONCESSIONS))], ","
        else:
            link = self.random.choice(CONJUNCTIONS)
            log_odds = (first.log_odds + second.log_odds) / 2**0.5
        parts = *opening, first.ids[:-1], self.sentences.phrase(link), second.ids
        return self._row(log_odds, *parts)

    def digression(self) -> Row:
        """One opinion before or after sentences of plot, which all lean one way, either way."""
        verdict = self.random.choice(self.random.choice(self.polar))
        plot = self.random.choices(self.random.choice(self.plot), k=self.random.randint(2, 16))
        plot.insert(len(plot) if self.random.random() < 0.75 else 0, verdict)
        return self._row(verdict.log_odds, *(one.ids for one in plot))

    def _row(self, log_odds: float, *parts: np.ndarray) -> Row:
        return self.sentences.as_text(*parts), log_odds

    def rows(self, count: int) -> list[Row]:
        """Each kind in proportion, but for those that the text has no material for."""
        negations = self.negations()
        negation = partial(self.random.choice, negations)
        makers = negation, self.negated_fragment, self.contrast, self.digression
        ready = negations, self.fragments, all(self.polar), all(self.polar + self.plot)
        shares = [share if has else 0 for share, has in zip(SHARES, ready, strict=True)]
        if not any(shares):
            return []
        return [make() for make in self.random.choices(makers, shares, k=count)]


def _by_sign(sentences: list[Sentence]) -> list[list[Sentence]]:
    return [[one for one in sentences if (one.log_odds > 0) == sign] for sign in (False, True)]
