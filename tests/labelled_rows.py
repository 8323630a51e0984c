"""This module makes synthetic rows with several labels, with scores, or with groups and dates."""

import csv
import json
import random
from pathlib import Path

COMPLAINTS = {
    "price": ["it costs too much", "the price went up", "far too expensive"],
    "delivery": ["the parcel came late", "the courier lost my box", "shipping took weeks"],
    "quality": ["the handle broke", "the paint is peeling", "the fabric is torn"],
    "support": ["nobody answers the phone", "the agent was rude", "the help desk hung up"],
}
FILLER = ["well", "so", "today", "again", "honestly", "then", "just", "now", "really", "sadly"]
FILLER += ["anyway", "still", "also", "maybe"]
WORTH = {"awful": -2.0, "bad": -1.0, "okay": 0.0, "good": 1.0, "superb": 2.0}
SMALL = ["tokenizer=trained", "trainer.device=cpu", "trainer.threads=1"]
NARROW = ["model.d_model=16", "model.d_ff=16", "model.num_heads=2", "trainer.epochs=2"]


def with_several_labels(count, seed=0, names=tuple(COMPLAINTS)):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        labels = sorted(rng.sample(names, rng.choice([0, 1, 1, 2, 2])))
        parts = [rng.choice(COMPLAINTS[label]) for label in labels] + rng.choices(FILLER, k=5)
        rows.append((" ".join(rng.sample(parts, len(parts))), labels))
    return rows


def with_scores(count, seed=0, scale=1.0):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        words = rng.sample(list(WORTH), 2)
        score = sum(WORTH[word] for word in words) + rng.gauss(0, 0.3)
        parts = words + rng.choices(FILLER, k=5)
        rows.append((" ".join(rng.sample(parts, len(parts))), round(score, 2) * scale))
    return rows


def write_csv(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return name


def write_lists(name, rows):
    lines = (json.dumps({"text": text, "labels": labels}) for text, labels in rows)
    Path(name).write_text("\n".join(lines))
    return name


def read_csv(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
