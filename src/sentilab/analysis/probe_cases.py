"""This module writes synthetic minimal pairs of texts, as in CheckList (Ribeiro et al. 2020).

No model trains on these pairs. However, a gate (the Transformer that reweighs a linear model's
evidence) trains on synthetic rows of the same kinds: see recipes/gate/synthetic.py.
"""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

PAIRS = 400
NEGATIVE, POSITIVE = "negative", "positive"
PRAISE = [
    "superb", "excellent", "brilliant", "delightful", "beautiful", "outstanding", "impressive",
    "enjoyable", "convincing", "charming", "fantastic", "memorable",
]  # fmt: skip
BLAME = [
    "dreadful", "horrible", "lousy", "annoying", "pointless", "ridiculous", "amateurish",
    "disappointing", "bland", "atrocious", "forgettable", "pathetic",
]  # fmt: skip
ASPECTS = [
    "dialogue", "photography", "direction", "screenplay", "editing", "soundtrack", "finale",
    "premise", "storyline", "pacing", "animation", "camerawork",
]  # fmt: skip
NAMES = [
    "Anna", "Omar", "Priya", "Carlos", "Mei", "Jamal", "Sofia", "Ivan", "Fatima", "Kenji", "Emily",
    "Kwame", "Minjun", "Peter",
]  # fmt: skip
ROLES = ["teacher", "pilot", "farmer", "lawyer", "nurse", "reporter", "sailor", "clerk"]
PLACES = ["Lisbon", "Chicago", "Cairo", "Oslo", "a mining town", "the coast", "a border village"]
EVENTS = [
    "{name}, a {role}, moves to {place} after the winter.",
    "A letter from {place} reaches {name} on the morning of the election.",
    "There {name} rents a room from a retired {role} and looks for work.",
    "Meanwhile a {role} takes the night train to {place} with two suitcases.",
    "{name} learns that the house has been sold to a {role} from {place}.",
    "Some years later, the family gathers in {place} to read the will.",
    "The {role} asks {name} to carry a parcel across the river before dawn.",
]
CONTRASTS = [
    "The {a} is {x}, but the {b} is {y}.",
    "I found the {a} {x}, but I found the {b} {y}.",
    "Its {a} may be {x}, but its {b} is {y}.",
]
DENIALS = [
    ("The {a} is {x}.", "The {a} is not {x}."),
    ("The {a} is {x}.", "The {a} isn't {x} at all."),
    ("I would call the {a} {x}.", "I would not call the {a} {x}."),
    ("The {a} is always {x}.", "The {a} is never {x}."),
]
VERDICTS = ["All in all, a {x} picture.", "In the end I found the whole thing {x}.", "Simply {x}."]


@dataclass(frozen=True)
class Case:
    """A Case is one or more texts, with the labels that a model must give them to pass."""

    texts: tuple[str, ...]
    # There is a label for each text. None accepts any label, as long as all the texts get the same.
    expected: tuple[str, ...] | None


def built_in_suites() -> dict[str, list[Case]]:
    """Return the cases of each built-in suite by its name. Every call gives the same cases."""
    makers = {
        "but": _contrast,
        "negation": _negation,
        "late verdict": _late_verdict,
        "names": _other_name,
        "typos": _typo,
    }
    return {name: _distinct_cases(make, random.Random(name)) for name, make in makers.items()}


def _distinct_cases(make: Callable[[random.Random], Case], rng: random.Random) -> list[Case]:
    """Call `make` until it has given PAIRS different cases, and return them."""
    cases: dict[Case, None] = {}
    while len(cases) < PAIRS:
        cases[make(rng)] = None
    return list(cases)


def _contrast(rng: random.Random) -> Case:
    """Return a pair with the same two clauses in both orders. The clause after "but" decides."""
    template, (a, b) = rng.choice(CONTRASTS), rng.sample(ASPECTS, 2)
    good, bad = rng.choice(PRAISE), rng.choice(BLAME)
    texts = template.format(a=a, x=bad, b=b, y=good), template.format(a=b, x=good, b=a, y=bad)
    return Case(texts, (POSITIVE, NEGATIVE))


def _negation(rng: random.Random) -> Case:
    """Return a pair of an opinion and its negation, which have opposite labels."""
    word, aspect = rng.choice(PRAISE + BLAME), rng.choice(ASPECTS)
    texts = tuple(template.format(a=aspect, x=word) for template in rng.choice(DENIALS))
    return Case(texts, (POSITIVE, NEGATIVE) if word in PRAISE else (NEGATIVE, POSITIVE))


def _late_verdict(rng: random.Random) -> Case:
    """Return a pair with the same 150 to 400 words of neutral plot, and opposite last sentences."""
    plot = " ".join(
        event.format(name=rng.choice(NAMES), role=rng.choice(ROLES), place=rng.choice(PLACES))
        for event in rng.choices(EVENTS, k=rng.randint(12, 30))
    )
    verdict = rng.choice(VERDICTS)
    words = rng.choice(PRAISE), rng.choice(BLAME)
    texts = (f"{plot} {verdict.format(x=word)}" for word in words)
    return Case(tuple(re.sub(r"\ba (?=[aeiou])", "an ", t) for t in texts), (POSITIVE, NEGATIVE))


def _opinion(rng: random.Random) -> str:
    """Return a sentence of praise or blame, in which {name} is still to be filled in."""
    role, aspect, word = rng.choice(ROLES), rng.choice(ASPECTS), rng.choice(PRAISE + BLAME)
    return f"{{name}} plays a young {role} in this picture, whose {aspect} is {word}."


def _other_name(rng: random.Random) -> Case:
    """Return a pair of texts that differ only in a person's name."""
    opinion = _opinion(rng)
    return Case(tuple(opinion.format(name=name) for name in rng.sample(NAMES, 2)), None)


def _typo(rng: random.Random) -> Case:
    """Return a pair of a text and its copy, in which two neighbouring letters are swapped."""
    text = _opinion(rng).format(name=rng.choice(NAMES))
    at = rng.choice([m.start() for m in re.finditer(r"(?<=\w)(?=(\w)(?!\1)\w\w)", text)])
    return Case((text, text[:at] + text[at + 1] + text[at] + text[at + 2 :]), None)
