"""This module makes synthetic rows that show how English negates, contrasts and digresses.

Real reviews teach little of that, since most of their words agree with their label. The synthetic
rows are made by rule from a corpus's own sentences and a linear model's scores for those sentences.
The rules name only function words. Each row comes with the log-odds that it is positive.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sentilab.data.tokens import TokenRows, token_counts
from sentilab.recipes.gate.negation import COPULAS, NEGATING, Negator
from sentilab.recipes.gate.sentences import Sentences

SyntheticRow = tuple[np.ndarray, float]  # It holds the token ids and their log-odds.
# Such a function returns each token's log-odds, for texts that include their special tokens.
Weigh = Callable[[TokenRows], list[np.ndarray]]

# A corpus counts as English if these words make up at least this share of its tokens.
ENGLISH, ENGLISH_SHARE = "the and of to is it this that was", 0.08
# These words can reverse or weaken a sentence's sentiment.
SHIFTERS = f"{NEGATING} but however although though yet if despite ?"
# A sentence with any of these words is taken for an opinion rather than a summary of the plot.
OPINION_WORDS = "i my me you we movie film this"
CLAUSE_ENDS = ", ; : ( )"
BEFORE_A_FRAGMENT = [*["Not"] * 6, "Never", "Hardly", "Not really", "Not very"]
CONTRASTS = [*[", but"] * 7, "but", "but", ". But", ", yet", ". However,"]
CONCESSIONS = ["Although", "Though", "Even though", "While"]
CONJUNCTIONS = [", and", ",", ".", "and"]
MAX_OPINION_TOKENS, MAX_FRAGMENT_TOKENS = 22, 5
# These are quantiles of the short sentences' absolute log-odds. A sentence above the first can
# serve as an opinion, and a sentence below the second can serve as plot.
POLAR, NEUTRAL = 0.6, 0.75
SCOPE = 3  # This many tokens after a negator must hold most of the sentence's evidence.
# Negated criticism gets this share of its strength, since "not bad" is only faint praise.
NEGATED_CRITICISM = 0.5
CONCESSION_WEIGHT = -0.15  # The clause before "but" counts slightly for the opposite side.
# These are the proportions of negations, fragments, contrasts and digressions.
SHARES = 10, 3, 10, 3


def is_english(sentences: Sentences, rows: TokenRows) -> bool:
    """Return whether common English function words are frequent enough in these rows."""
    counts = token_counts(rows, len(sentences.spellings))
    return counts[sentences.word_mask(ENGLISH)].sum() >= ENGLISH_SHARE * counts.sum()


@dataclass
class Sentence:
    """A Sentence holds one sentence's tokens and the linear model's scores for them."""

    ids: np.ndarray
    evidence: np.ndarray  # This is each token's contribution to the log-odds.
    log_odds: float


class Synthesiser:
    """A Synthesiser makes synthetic rows from the sentences of the `source` texts.

    It keeps three pools of sentences. `polar` holds short, strong opinions, and `plot` holds weakly
    scored sentences without opinion words. Each of these two is a pair of lists, negative and then
    positive. `fragments` holds predicates such as "a real treat."
    """

    def __init__(self, sentences: Sentences, source: TokenRows, weigh: Weigh, seed: int) -> None:
        self.sentences, self.weigh, self.random = sentences, weigh, random.Random(seed)
        self.negator, words = Negator(sentences, self.random), sentences.word_mask
        found = [ids for row in source for ids in sentences.split(row)]
        plain = [ids for ids in found if not words(SHIFTERS)[ids].any()]
        short = self._score_sentences([ids for ids in plain if len(ids) <= MAX_OPINION_TOKENS])
        plot = self._score_sentences(
            [ids for ids in plain[::4] if not words(OPINION_WORDS)[ids].any()]
        )
        strengths = [abs(sentence.log_odds) for sentence in short] or [0.0]
        polar, neutral = np.quantile(strengths, [POLAR, NEUTRAL])
        self.polar = _split_by_sign([item for item in short if abs(item.log_odds) > polar])
        self.plot = _split_by_sign([item for item in plot if abs(item.log_odds) < neutral])
        predicates = self._score_sentences(
            [end for ids in plain if len(end := self._predicate(ids))]
        )
        self.fragments = [sentence for sentence in predicates if abs(sentence.log_odds) > polar / 2]

    def _score_sentences(self, rows: TokenRows) -> list[Sentence]:
        """Return each row of token ids as a Sentence with the linear model's scores."""
        opening = self.sentences.tokenizer.opening
        weighed = zip(rows, self.weigh([*map(self.sentences.as_text, rows)]), strict=True)
        return [
            Sentence(ids, log_odds[opening:][: len(ids)], float(log_odds.sum()))
            for ids, log_odds in weighed
        ]

    def _predicate(self, ids: np.ndarray) -> np.ndarray:
        """Return the few tokens after a copula near the sentence's end, or an empty array.

        For example, "It is a real treat." gives "a real treat.", which can be a text by itself.
        """
        end = ids[-MAX_FRAGMENT_TOKENS - 1 :]
        verbs = np.flatnonzero(self.sentences.word_mask(COPULAS)[end[:-2]])
        return end[verbs[-1] + 1 :] if len(verbs) else end[:0]

    def negations(self) -> list[SyntheticRow]:
        """Return minimal pairs of rows, such as "It is dull." and "It is not dull.".

        A sentence is used only if most of its evidence falls in the negation's scope, and no other
        clause follows.
        """
        rows = []
        for sentence in (*self.polar[0], *self.polar[1]):
            parts, start = self.negator(sentence.ids) or ([], 0)
            before = sentence.evidence[:start].sum()
            scope = sentence.evidence[start : start + SCOPE].sum()
            in_scope = scope / sentence.log_odds > 0.6 and abs(before / sentence.log_odds) < 0.3
            clause_follows = self.sentences.word_mask(CLAUSE_ENDS)[sentence.ids[start:]].any()
            if parts and in_scope and not clause_follows:
                rows += self._minimal_pair(sentence, parts)
        return rows

    def negated_fragment(self) -> SyntheticRow:
        """Return a row such as "Dull." or "Not dull.", sometimes without the full stop."""
        fragment = self.random.choice(self.fragments)
        ids = fragment.ids[: self.random.choice([None, None, -1])]
        fragment = Sentence(ids, fragment.evidence, fragment.log_odds)
        negator = self.sentences.phrase(self.random.choice(BEFORE_A_FRAGMENT))
        return self.random.choice(self._minimal_pair(fragment, [negator, fragment.ids]))

    def _minimal_pair(self, sentence: Sentence, negated: list[np.ndarray]) -> list[SyntheticRow]:
        """Return the row for a sentence's negated form, and the row for the sentence itself."""
        flipped = -sentence.log_odds * (1 if sentence.log_odds > 0 else NEGATED_CRITICISM)
        return [self._row(flipped, *negated), self._row(sentence.log_odds, sentence.ids)]

    def contrast(self) -> SyntheticRow:
        """Return a row that joins two opposite opinions.

        The second opinion decides in "A, but B" and "Although A, B". Both count in "A, and B".
        """
        first, second = map(self.random.choice, self.random.sample(self.polar, 2))
        log_odds, opening = second.log_odds + CONCESSION_WEIGHT * first.log_odds, []
        if (kind := self.random.random()) < 0.6:
            link = self.random.choice(CONTRASTS)
        elif kind < 0.7:
            opening, link = [self.sentences.phrase(self.random.choice(CONCESSIONS))], ","
        else:
            link = self.random.choice(CONJUNCTIONS)
            log_odds = (first.log_odds + second.log_odds) / 2**0.5
        parts = *opening, first.ids[:-1], self.sentences.phrase(link), second.ids
        return self._row(log_odds, *parts)

    def digression(self) -> SyntheticRow:
        """Return a row with one opinion before or after several sentences of plot.

        The opinion alone sets the log-odds. The plot sentences all lean to one side, which is
        chosen independently of the opinion.
        """
        verdict = self.random.choice(self.random.choice(self.polar))
        plot = self.random.choices(self.random.choice(self.plot), k=self.random.randint(2, 16))
        plot.insert(len(plot) if self.random.random() < 0.75 else 0, verdict)
        return self._row(verdict.log_odds, *(sentence.ids for sentence in plot))

    def _row(self, log_odds: float, *parts: np.ndarray) -> SyntheticRow:
        return self.sentences.as_text(*parts), log_odds

    def rows(self, count: int) -> list[SyntheticRow]:
        """Return `count` random rows, with the four kinds in the proportions of SHARES.

        A kind is left out if the source texts have no sentences for it.
        """
        negations = self.negations()
        negation = partial(self.random.choice, negations)
        makers = negation, self.negated_fragment, self.contrast, self.digression
        ready = negations, self.fragments, all(self.polar), all(self.polar + self.plot)
        shares = [share if has else 0 for share, has in zip(SHARES, ready, strict=True)]
        if not any(shares):
            return []
        return [make() for make in self.random.choices(makers, shares, k=count)]


def _split_by_sign(sentences: list[Sentence]) -> list[list[Sentence]]:
    """Return two lists: the negative sentences and the positive sentences."""
    return [[item for item in sentences if (item.log_odds > 0) == sign] for sign in (False, True)]
