"""No recipe learns anything from the test rows' texts or labels."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import TINY

from sentilab.data.demo import load_demo
from sentilab.data.splits import Splits
from sentilab.launch.compose import group_options

STEPS = {"best": ["steps.pretrain.token_budget=1", "model.gate=true"]}


def write(name, texts, labels=None):
    cells = [f'"{text}"' for text in texts]
    rows = [f"{c},{label}" for c, label in zip(cells, labels, strict=True)] if labels else cells
    Path(name).write_text("\n".join(["text,label" if labels else "text", *rows]))


@pytest.fixture
def depends_on_the_test_rows(cli, mlm_run, published_bert):
    rows = load_demo(5).train
    texts, labels = rows.texts, rows.targets.tolist()
    write("train.csv", texts[:60], labels[:60])
    write("more.csv", texts[60:90])
    write("a.csv", texts[90:110], labels[90:110])
    write("b.csv", [f"{text} Zounds!" for text in texts[110:140]], [0] * 29 + ["new"])

    def check(recipe):
        settings = [*TINY, "data.train_size=null", "data.test_size=null", *STEPS.get(recipe, [])]
        settings += ["data.path=train.csv", "data.unlabeled_path=more.csv", "trainer.epochs=1"]
        settings.append(f"recipe={recipe}")
        if recipe == "finetune":
            settings.append(f"init_from={mlm_run}")
        if recipe in ("pretrained", "encoder"):
            settings = [word for word in settings if not word.startswith("model.")]
            settings += [f"init_from={published_bert}"]
        for name in "ab":
            cli("train", *settings, f"data.test_path={name}.csv", f"hydra.run.dir={name}").ok()
        return any(
            f.read_bytes() != Path("b/model", f.name).read_bytes()
            for f in Path("a/model").iterdir()
        )

    return check


@pytest.mark.parametrize("recipe", group_options("recipe"))
def test_changing_the_test_rows_does_not_change_the_model(depends_on_the_test_rows, recipe):
    assert not depends_on_the_test_rows(recipe)


@pytest.mark.parametrize(
    "recipe, into", [("best", "unlabeled"), ("mlm", "unlabeled"), ("nbsvm", "val")]
)
def test_a_planted_leak_is_caught(depends_on_the_test_rows, monkeypatch, recipe, into):
    clean = Splits.without_test

    def leaking(splits):
        known = splits.test.take(range(20))
        return replace(
            clean(splits), **{into: known if into == "val" else known.texts + splits.unlabeled}
        )

    monkeypatch.setattr(Splits, "without_test", leaking)
    assert depends_on_the_test_rows(recipe)
