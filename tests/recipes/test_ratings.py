"""These tests cover classes that have an order, such as stars."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from labelled_rows import SMALL, write_csv
from support import result_of, weights_of

from sentilab import Predictor
from sentilab.ensemble.matrix_scaling import choose_matrix

WORDS = ["awful", "bad", "fair", "good"]
ORDER = f"data.class_order=[{','.join(WORDS)}]"


def rated(count, seed=0):
    """Return texts whose share of praise grows with the rating, so that no word marks one."""
    rng, rows = random.Random(seed), []
    for rating in rng.choices(range(4), [1, 2, 3, 6], k=count):
        kinds = rng.choices(["blame", "praise"], [3.5 - rating, rating + 0.5], k=12)
        rows.append((" ".join(f"{kind}{rng.randrange(40)}" for kind in kinds), WORDS[rating]))
    return rows


def test_a_matrix_is_kept_only_where_held_out_rows_show_a_gain():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(2000, 4, generator=generator)
    targets = torch.multinomial(logits.softmax(dim=1), 1, generator=generator).flatten().numpy()
    assert choose_matrix(logits, targets) is None
    blurred = logits + logits.roll(1, dims=1) / 2 + torch.tensor([2.0, 0, 0, 0])
    _, scaled = choose_matrix(blurred, targets)
    hits = [np.mean(z.argmax(dim=1).numpy() == targets) for z in (blurred, scaled)]
    assert hits[1] > hits[0] + 0.05
    assert choose_matrix(blurred[:100], targets[:100]) is None


def test_ratings_in_words_get_kappa_and_a_matrix_that_updates_and_exports_keep(cli):
    words = f"data.path={write_csv('rows.csv', 'text,label', rated(1500))}", "recipe=linear"
    cli("train", *words, *SMALL, ORDER, "hydra.run.dir=run").ok()
    assert result_of("run")["test_qwk"] > 0.6
    more = write_csv("more.csv", "text,label", rated(60, seed=1))
    [measures] = cli("sentilab", "evaluate", "run", more, "--json").json_lines()
    assert measures["labels"] == WORDS and measures["qwk"] > 0.5

    cli("train", f"data.path={more}", "init_from=run", "hydra.run.dir=update").ok()
    assert torch.equal(weights_of("update")["class_matrix"], weights_of("run")["class_matrix"])
    assert result_of("update")["test_qwk"] is not None
    cli("sentilab", "export", "run").ok()
    run, export = (Predictor.load(p).predict("praise1 blame2")[0] for p in ("run", "run/export"))
    assert export.probabilities == pytest.approx(run.probabilities, abs=1e-4)


@pytest.mark.parametrize("order, phrase", [("bad,fair,good", "'awful'"), ("bad,Bad", "twice")])
def test_an_order_that_does_not_list_each_class_once_is_refused(cli, order, phrase):
    path = write_csv("rows.csv", "text,label", rated(60))
    cli("train", f"data.path={path}", f"data.class_order=[{order}]").refused(phrase)
    assert not Path("outputs").exists()
