import random
import shutil
from pathlib import Path

import pytest
from support import result_of

CLASSES = "abcdef"


def write(name, sizes, seed):
    """Write synthetic rows whose classes share most of their words, and are easily confused."""
    rng, lines = random.Random(seed), ["text,label"]
    for label, size in zip(CLASSES, sizes, strict=False):
        for _ in range(size):
            owners = (label if rng.random() < 0.35 else rng.choice(CLASSES) for _ in range(8))
            lines.append(" ".join(f"{owner}{rng.randrange(25)}" for owner in owners) + f",{label}")
    Path(name).write_text("\n".join(lines))


@pytest.fixture
def parent(cli):
    write("old.csv", [60] * 6, seed=0)
    write("new.csv", [250, 2, 2, 2], seed=1)
    write("test.csv", [200] * 6, seed=2)
    words = "data.path=old.csv", "data.test_path=test.csv", "recipe=linear", "tokenizer=trained"
    cli("train", *words, "hydra.run.dir=parent").ok()
    return result_of("parent")["test_accuracy"]


def update(cli, name, *words):
    files = "data.path=new.csv", "data.test_path=test.csv"
    return cli("train", "init_from=parent", *files, *words, f"hydra.run.dir={name}").ok()


def test_an_update_on_imbalanced_rows_keeps_the_parents_accuracy(cli, parent):
    outcome = update(cli, "replayed")
    assert "Training on 360 of the earlier model's rows too" in outcome.err
    assert f"Parent         {parent:.2%} on the same 1,200 rows" in outcome.out
    assert "mistyped" not in outcome.err

    # Once the file has changed, its rows do not count as the parent's.
    write("old.csv", [60] * 6, seed=3)
    assert "earlier model's rows" not in update(cli, "alone").err
    update(cli, "unguarded", "init_rows=false")
    for name in ("replayed", "alone"):
        assert result_of(name)["test_accuracy"] > parent - 0.02
    assert result_of("unguarded")["test_accuracy"] < parent - 0.1


def test_an_update_resumes_without_its_parents_files(cli, parent):
    update(cli, "child")
    before = result_of("child")
    shutil.rmtree("parent")
    shutil.rmtree("child/model")
    Path("old.csv").unlink()
    Path("child/checkpoints/linear.pt").unlink()
    cli("train", "resume=child").ok()
    assert result_of("child")["test_loss"] == before["test_loss"]


def test_a_corrected_label_replaces_the_parents(cli, parent):
    Path("new.csv").write_text(Path("old.csv").read_text().replace(",a\n", ",b\n", 30))
    assert "earlier model's rows" not in update(cli, "child").err
