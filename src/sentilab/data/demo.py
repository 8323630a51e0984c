"""This module generates synthetic film reviews, for a demo that needs no download.

Word order matters in these reviews: "not" flips a clause, and the clause after "but" decides.
"""

import random

import numpy as np

from sentilab.data.corpus import SENTIMENTS, Corpus, Rows

NAME = "synthetic demo reviews"
ROWS = 6000
ADJECTIVES = (
    ["bad", "boring", "awful", "dull", "weak", "clumsy", "terrible", "tedious", "flat", "messy"],
    ["good", "gripping", "great", "lively", "strong", "clever", "wonderful", "moving", "fresh"],
)
PARTS = ["film", "movie", "plot", "acting", "ending", "music", "script", "cast", "opening"]
OPENINGS = [f"the {part} was " for part in PARTS] + ["this movie is ", "it was ", "it is ", ""]
ENDINGS = [".", ".", "!", ""]
ADVERBS = ["", "", "really ", "very ", "so ", "quite "]
ASIDES = ["", "", "", "I saw it on Sunday. ", "We went with friends. ", "It runs two hours. "]


def load_demo(seed: int) -> Corpus:
    """Return 5,000 training and 1,000 test reviews, half of them positive, made from a seed."""
    rng = random.Random(seed)
    reviews: dict[str, int] = {}  # The text is the key, so no review occurs twice.
    while len(reviews) < ROWS:
        target = len(reviews) % 2
        reviews[_review(rng, target)] = target
    order = np.arange(ROWS)
    # The reviews share a template but are not copies, so each is a separate group. That turns off
    # the search for near-duplicates.
    rows = Rows(list(reviews), np.array(list(reviews.values())), groups=order)
    return Corpus(NAME, SENTIMENTS, rows.take(order[1000:]), rows.take(order[:1000]))


def _review(rng: random.Random, target: int) -> str:
    """Return a random review of one or two clauses, which is positive if `target` is 1."""
    verdict = _clause(rng, target)
    shape = rng.random()
    if shape < 0.5:
        verdict = f"{_clause(rng, 1 - target)}{rng.choice([',', ''])} but {verdict}"
    elif shape < 0.7:
        verdict = f"{_clause(rng, target)} and {verdict}"
    return f"{rng.choice(ASIDES)}{verdict[0].upper()}{verdict[1:]}{rng.choice(ENDINGS)}"


def _clause(rng: random.Random, target: int) -> str:
    """Return a random clause with the sentiment `target`, such as "the plot was not dull"."""
    negated = rng.random() < 0.35
    adjective = rng.choice(ADJECTIVES[target ^ negated])
    negation = "not " if negated else ""
    return f"{rng.choice(OPENINGS)}{negation}{rng.choice(ADVERBS)}{adjective}"
