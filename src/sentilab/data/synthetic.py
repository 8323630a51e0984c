"""Synthetic rows that show how English negates, contrasts and digresses.

Reviews teach little of that: most of their words agree with their label. These rows are made by
rule from a corpus's own sentences, and a linear model's opinion of those. The rules name only
function words. Each row comes with the log-odds that it is positive.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from sentilab.data.sentences import Sentences
from sentilab.data.tokens import TokenRows, token_counts

Row = tuple[np.ndarray, float]
Weigh = Callable[[TokenRows], list[np.ndarray]]  # each token's log-odds, for texts with markers

ENGLISH, ENGLISH_SHARE = "the and of to is it this that was", 0.08  # of the tokens
SHIFTERS = """not t no never nothing none nor neither hardly barely without cannot but however
    although though yet if despite ?"""  # "t" is what is left of n't
OF_AN_OPINION = "i my me you we movie film this"
CLAUSE_ENDS = ", ; : ( )"
CONTRACTING = "is was are were would should could"
VERBS = f"{CONTRACTING} am will can"
NEGATORS = [*["not"] * 6, "never", "never", "hardly", "not really", "not at all", "not very"]
AFTER_I = ["do not", "don't", "didn't", "did not", "can't", "never", "wouldn't"]
CONTRASTS = [*[", but"] * 7, "but", "but", ". But", ", yet", ". However,"]
CONCESSIONS = ["Although", "Though", "Even though", "While"]
CONJUNCTIONS = [", and", ",", ".", "and"]
SHORT = 22  # tokens
POLAR, NEUTRAL = 0.6, 0.75  # quantiles of a sentence's strength, above and below
SCOPE = 3  # tokens after a negator, which must hold most of a sentence's evidence
DENIED_BLAME = 0.5  # "not bad" is fainter praise than "not good" is blame
SHARES = 12, 10, 1
CONCEDED = -0.15  # what is conceded before "but" counts, if anything, for the other side


def is_english(sentences: Sentences, rows: TokenRows) -> bool:
    counts = token_counts(rows, len(sentences.spellings))
    return counts[_tokens_for(sentences, ENGLISH)].sum() >= ENGLISH_SHARE * counts.sum()


def _tokens_for(sentences: Sentences, words: str) -> np.ndarray:
    """A mask over the vocabulary."""
    wanted = {f" {word}" for word in words.split()} | (set(words.split()) & set("t?,;:()"))
    return np.array([spelling.lower() in wanted for spelling in sentences.spellings])


@dataclass
class Sentence:
    ids: np.ndarray
    evidence: np.ndarray  # each token's part in the log-odds
    log_odds: float


class Synthesiser:
    def __init__(self, sentences: Sentences, source: TokenRows, weigh: Weigh, seed: int) -> None:
        self.sentences, self.random = sentences, random.Random(seed)
        self.words, self.phrase = cache(self._words), cache(self._phrase)
        found = [ids for row in source for ids in sentences.of(row)]
        plain = [ids for ids in found if not self.words(SHIFTERS)[ids].any()]
        short = self._weighed([ids for ids in plain if len(ids) <= SHORT], weigh)
        plot = [ids for ids in plain[::4] if not self.words(OF_AN_OPINION)[ids].any()]
        strengths = [abs(one.log_odds) for one in short] or [0.0]
        polar, neutral = np.quantile(strengths, [POLAR, NEUTRAL])
        self.polar = _by_sign([one for one in short if abs(one.log_odds) > polar])
        self.plot = _by_sign(
            [one for one in self._weighed(plot, weigh) if abs(one.log_odds) < neutral]
        )

    def _words(self, words: str) -> np.ndarray:
        return _tokens_for(self.sentences, words)

    def _phrase(self, text: str) -> np.ndarray:
        spaced = f" {text}" if text[0].isalpha() else text
        encoding = self.sentences.tokenizer.backend.encode(spaced, add_special_tokens=False)
        return np.array(encoding.ids, dtype=np.int32)

    def _weighed(self, rows: TokenRows, weigh: Weigh) -> list[Sentence]:
        opening = self.sentences.tokenizer.opening
        weighed = zip(rows, weigh([*map(self.sentences.as_text, rows)]), strict=True)
        return [Sentence(ids, own[opening:][: len(ids)], float(own.sum())) for ids, own in weighed]

    def negations(self) -> list[Row]:
        """Minimal pairs: "It is dull." and "It is not dull." """
        rows = []
        for one in (*self.polar[0], *self.polar[1]):
            if parts := self._negated(one):
                flipped = -one.log_odds * (1 if one.log_odds > 0 else DENIED_BLAME)
                rows += [self._row(flipped, *parts), self._row(one.log_odds, one.ids)]
        return rows

    def _negated(self, one: Sentence) -> tuple[np.ndarray, ...] | None:
        """With a negator after its first verb that takes one, or after an opening "I"."""
        ids, choose = one.ids, self.random.choice
        if len(verbs := np.flatnonzero(self.words(VERBS)[ids])):
            kept = rest = verbs[0] + 1
            negator, verb = choose(NEGATORS), self.sentences.spellings[ids[kept - 1]].strip()
            if verb in CONTRACTING.split() and self.random.random() < 0.35:
                kept, negator = kept - 1, f"{verb}n't"
        elif self.words("i")[ids[0]]:
            kept, rest, negator = 1, 1, choose(AFTER_I)
        else:
            return None
        before, scope = one.evidence[:rest].sum(), one.evidence[rest : rest + SCOPE].sum()
        in_scope = scope / one.log_odds > 0.6 and abs(before / one.log_odds) < 0.3
        if not in_scope or self.words(CLAUSE_ENDS)[ids[rest:]].any():
            return None
        return ids[:kept], self.phrase(negator), ids[rest:]

    def contrast(self) -> Row:
        """Opposite opinions. After "but" the second decides, and after "and" both count."""
        first, second = map(self.random.choice, self.random.sample(self.polar, 2))
        log_odds, opening = second.log_odds + CONCEDED * first.log_odds, []
        if (kind := self.random.random()) < 0.6:
            link = self.random.choice(CONTRASTS)
        elif kind < 0.7:
            opening, link = [self.phrase(self.random.choice(CONCESSIONS))], ","
        else:
            link = self.random.choice(CONJUNCTIONS)
            log_odds = (first.log_odds + second.log_odds) / 2**0.5
        return self._row(log_odds, *opening, first.ids[:-1], self.phrase(link), second.ids)

    def digression(self) -> Row:
        """One opinion before or after sentences of plot, which all lean one way, either way."""
        verdict = self.random.choice(self.random.choice(self.polar))
        plot = self.random.choices(self.random.choice(self.plot), k=self.random.randint(2, 16))
        plot.insert(len(plot) if self.random.random() < 0.75 else 0, verdict)
        return self._row(verdict.log_odds, *(one.ids for one in plot))

    def _row(self, log_odds: float, *parts: np.ndarray) -> Row:
        return self.sentences.as_text(*parts), log_odds

    def rows(self, count: int) -> list[Row]:
        """Negations, contrasts and digressions in proportion. Too little text gives none."""
        negations = self.negations()
        if not all([negations, *self.polar, *self.plot]):
            return []
        makers = lambda: self.random.choice(negations), self.contrast, self.digression
        return [make() for make in self.random.choices(makers, SHARES, k=count)]


def _by_sign(sentences: list[Sentence]) -> list[list[Sentence]]:
    return [[one for one in sentences if (one.log_odds > 0) == sign] for sign in (False, True)]
