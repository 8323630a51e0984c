"""These tests split rows by a group column or a time column."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from labelled_rows import SMALL, write_csv
from support import result_of

from sentilab.data.holdout import folds_of
from sentilab.data.splits import load_splits
from sentilab.errors import UserError
from sentilab.launch.compose import config_for
from sentilab.readers.dates import read_times
from sentilab.recipes.stages import linear_member

START = datetime(2019, 11, 20)


def write_products(products, seed=0, label=lambda rng: rng.choice("ab")):
    """Write rows whose words identify the product, which decides the label, and nothing more."""
    rng, rows = random.Random(seed), []
    for product in range(products):
        own, of_product = [f"w{rng.randrange(10**6)}" for _ in range(6)], label(rng)
        for _ in range(rng.randint(2, 14)):
            words = rng.sample(own, 3) + [f"x{rng.randrange(50)}" for _ in range(4)]
            day = START + timedelta(days=rng.randrange(200))
            rows.append((" ".join(rng.sample(words, 7)), of_product, f"p{product}", day.date()))
    rng.shuffle(rows)
    write_csv("rows.csv", "text,y,product,day", rows)
    return rows


def splits_with(*words):
    return load_splits(config_for("data.path=rows.csv", *words).data)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_no_group_is_in_two_splits_and_no_row_is_lost(seed, task):
    label = (lambda rng: rng.random()) if task == "regression" else (lambda rng: rng.choice("abc"))
    rows = write_products([12, 150][seed % 2], seed, label)
    product_of = {text: product for text, _, product, _ in rows}
    splits = splits_with("data.group_column=product", f"data.seed={seed}")
    parts = [
        {product_of[t] for t in part.texts} for part in (splits.train, splits.val, splits.test)
    ]
    assert all(parts) and sum(map(len, parts)) == len(set(product_of.values()))
    assert len(splits.train) + len(splits.val) + len(splits.test) == len(rows)
    assert len(splits.test) == pytest.approx(len(rows) / 5, abs=14)
    folds = folds_of(splits.train, 3, seed)
    assert len({*zip(map(product_of.get, splits.train.texts), folds, strict=True)}) == len(parts[0])


def test_a_group_split_gives_chance_accuracy_and_low_confidence_if_labels_follow_groups(
    cli, monkeypatch
):
    rows, inner, folds = write_products(250), [], linear_member._folds
    monkeypatch.setattr(linear_member, "_folds", lambda *a: inner.append(folds(*a)) or inner[-1])
    words = "data.path=rows.csv", "recipe=linear", *SMALL
    cli("train", *words, "hydra.run.dir=random").ok()
    shown = cli("train", *words, "data.group_column=product", "hydra.run.dir=run").ok().out
    result = result_of("run")
    assert result_of("random")["test_accuracy"] > 0.85 and result["test_accuracy"] < 0.68
    # Folds that split the groups would have made the model overconfident.
    assert result["test_loss"] < 0.8
    assert "whole groups of 'product'" in result["split"] and result["split"] in shown
    product_of = {text: product for text, _, product, _ in rows}
    products = [product_of[text] for text in splits_with("data.group_column=product").train.texts]
    assert len({*zip(products, inner[-1], strict=False)}) == len(set(products))


def test_near_duplicates_merge_two_groups_but_a_stock_phrase_does_not_merge_all():
    rows = write_products(100)
    twins = [("the very same long sentence", "a", f"p{n}", START) for n in range(2)]
    write_csv("rows.csv", "text,y,product,day", rows + twins)
    pool = splits_with("data.group_column=product", "data.test_size=0", "data.val_size=0").train
    assert len(set(pool.originals())) == 99
    stock = [("Great!", "a", f"p{n}", START) for n in range(100)]
    write_csv("rows.csv", "text,y,product,day", rows + stock)
    assert len(splits_with("data.group_column=product").test) > len(rows) / 6


def test_the_newest_rows_test_and_those_before_them_validate():
    rows = write_products(80)
    day_of = {text: day for text, _, _, day in rows}
    splits = splits_with("data.time_column=day")
    train, val, test = (
        [day_of[t] for t in p.texts] for p in (splits.train, splits.val, splits.test)
    )
    assert max(train) < min(val) and max(val) < min(test)
    assert len(test) == pytest.approx(len(rows) / 5, abs=5) and len(train + val + test) == len(rows)
    assert "the newest by 'day'" in splits.method


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d %H:%M",
            "%Y-%m-%dT%H:%M:%S+02:00",
            "%Y%m%d",
            "%d.%m.%Y",
            "%m/%d/%y",
        ),
        *("%d/%m/%Y %H:%M:%S", "%m %d, %Y", "%b %d, %Y", "%d %B %Y", "%d-%b-%y", "%Y. %m. %d."),
        *("%Y年%m月%d日", "%a %b %d %H:%M:%S +0000 %Y", "%m/%d/%Y %I:%M %p"),
        *("%a %d/%m/%Y", "%Y/%m/%d %I:%M:%S %p EDT", "Posted in Canada on %d %B %Y", "%d%m%Y"),
    ],
)
def test_dates_are_put_in_order_however_they_are_written(form):
    days = np.random.default_rng(0).permutation(90)
    cells = [(START + timedelta(days=int(day))).strftime(form) for day in days]
    assert (read_times(cells, cells, None).argsort() == days.argsort()).all()


@pytest.mark.parametrize("form", ["%m.%Y", "%b-%y", "%Y-%m", "%B %Y", "%Y.%m"])
def test_months_are_put_in_order(form):
    months = np.random.default_rng(0).permutation(30)
    cells = [datetime(2020 + n // 12, 1 + n % 12, 1).strftime(form) for n in months]
    assert (read_times(cells, cells, None).argsort() == months.argsort()).all()


def test_time_zones_are_respected_and_a_format_resolves_ambiguous_dates():
    times = "12:30 GMT+2", "07:00 EDT", "11:30Z", "5:00 AM PDT"
    cells = [f"2024-06-01 {time}" for time in times]
    assert np.diff(read_times(cells, cells, None)).tolist() == [1800] * 3
    days = [f"Sep-{day:02}" for day in range(1, 30)]
    with pytest.raises(UserError, match=r"data\.time_format"):
        read_times(days, days, None)
    assert set(np.diff(read_times(days, days, None, "%b-%d"))) == {86_400}
    with pytest.raises(UserError, match="one format"):
        read_times(mixed := ["2024-03-04", "2024-05-06", "13/04/2024"], mixed, None)


def test_rows_that_nearly_all_share_a_date_cannot_be_split_by_it():
    rows = write_products(40)
    tied = [(*row[:3], f"2024-01-0{min(1 + n // 5, 3)}") for n, row in enumerate(rows)]
    write_csv("rows.csv", "text,y,product,day", tied)
    with pytest.raises(UserError, match="share the newest dates"):
        splits_with("data.time_column=day")


def test_ambiguous_dates_are_refused_with_a_question():
    cells = ["01/02/2020", "02/01/2020"]
    with pytest.raises(UserError, match=r"data\.day_first"):
        read_times(cells, cells, None)
    assert [read_times(cells, cells, first).argmin() for first in (True, False)] == [1, 0]
    with pytest.raises(UserError, match="four digits"):
        read_times(short := [f"19-03-{day:02}" for day in range(1, 20)], short, None)
    for odd in ("", "soon", "31/31/2020"):
        with pytest.raises(UserError, match="line 3"):
            read_times(["2020-01-01", odd], ["line 2", "line 3"], True)


def test_a_column_that_cannot_split_the_rows_is_refused(cli):
    rows = write_products(20)
    cli("train", "data.path=rows.csv", "data.group_column=shop").refused("no column 'shop'")
    cli("train", "experiment=demo", "data.time_column=day").refused("needs that column")
    cli("train", "data.path=rows.csv", "data.time_column=day", "data.folds=3").refused("neither")
    write_csv("rows.csv", "text,y,product,day", [(*row[:2], "p", START) for row in rows])
    cli("train", "data.path=rows.csv", "data.group_column=product").refused("the same value")
    cli("train", "data.path=rows.csv", "data.time_column=day").refused("too few different dates")


def test_a_given_test_file_that_shares_groups_or_is_older_gets_a_warning():
    write_products(20)
    for key, warning in (("group_column=product", "Groups in both"), ("time_column=day", "older")):
        [caution] = splits_with(f"data.{key}", "data.test_path=rows.csv").cautions
        assert warning in caution
