"""These tests cover data.classes, and recipe=pretrained with few labels or none."""

from pathlib import Path

import numpy as np
import pytest
import torch
from labelled_rows import read_csv, write_csv
from support import interrupt_once, result_of, same_weights

from sentilab import Predictor
from sentilab.config import Config, DataConfig
from sentilab.data.demo import load_demo
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for
from sentilab.recipes.few_labels import names
from sentilab.recipes.few_labels.clustering import fit_head
from sentilab.training.optimizers import Optimizers

DEMO = load_demo(3).train
CLASSES = "data.classes=[negative,positive,off topic]"


def tickets(count=60):
    rows = [(text, ["low", "high"][n % 2]) for n, text in enumerate(DEMO.texts[:count])]
    return write_csv("tickets.csv", "text,priority", rows)


def labelled(rows, name="labelled.csv"):
    labels = ["negative", "positive"]
    return write_csv(name, "text,label", [(DEMO.texts[n], labels[DEMO.targets[n]]) for n in rows])


@pytest.fixture
def train(cli, published_bert):
    return lambda *words: cli(
        "train", f"init_from={published_bert}", "trainer.device=cpu", "trainer.epochs=2", *words
    )


def clusters(seed, classes=4, rows=400, width=24):
    """Return text vectors, their classes, and name vectors that point only roughly at them."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(classes, width, generator=generator)
    targets = torch.arange(rows) % classes
    vectors = 5 + centres[targets] + torch.randn(rows, width, generator=generator)
    return vectors, targets, 5 + centres + 2 * torch.randn(classes, width, generator=generator)


def accuracy(weights, vectors, targets):
    return ((vectors @ weights.T).argmax(dim=1) == targets).float().mean()


@pytest.mark.parametrize("seed", range(3))
def test_unlabeled_texts_correct_what_the_names_alone_get_wrong(seed):
    vectors, targets, name_vectors = clusters(seed)
    alone, clustered = (
        fit_head(vectors, targets[:0], name_vectors, torch.full([4], 2.0), rounds)
        for rounds in (0, 10)
    )
    assert accuracy(alone, vectors, targets) < 0.95 < accuracy(clustered, vectors, targets)


def test_names_without_weight_change_nothing():
    vectors, targets, name_vectors = clusters(0)
    one, other = (
        fit_head(vectors, targets[:4], given, torch.zeros(4))
        for given in (name_vectors, name_vectors.flip(0))
    )
    torch.testing.assert_close(one, other)
    assert accuracy(one, vectors, targets) > 0.95


@pytest.mark.parametrize(
    "labels, codes",
    [
        (["0", "1", "-1"], [True] * 3),
        (["LABEL_0", "LABEL_3", "other"], [True, True, False]),
        (["w2", "tax"], [False, False]),
        (["A", "B", "好", "top_up_2fa"], [True, True, False, False]),
    ],
)
def test_codes_are_told_from_names(labels, codes):
    assert names.are_codes(labels) == codes


def test_a_class_is_read_as_its_words_and_its_description():
    rows = [("card_notWorking", ""), ("Billing", "an invoice, or a refund"), ("7", "late parcels")]
    rows.append(("8", ""))
    config = Config(data=DataConfig(classes=write_csv("classes.csv", "Name,Description", rows)))
    assert names.class_texts(["7", "8", "billing", "card_notWorking"], config) == [
        "late parcels",
        "8",
        "billing: an invoice, or a refund",
        "card not Working",
    ]


@pytest.mark.parametrize("listed", ["[very bad,好,3]", "classes.csv", "classes.txt"])
def test_classes_come_as_a_list_or_a_file(published_bert, listed):
    Path("classes.csv").write_text("name\r\nvery bad\r\n好 \r\n3\r\n\r\n", encoding="utf-8-sig")
    Path("classes.txt").write_text("very bad\n好\n3\n", encoding="utf-8")
    words = f"data.path={tickets()}", f"data.classes={listed}", f"init_from={published_bert}"
    splits = load_splits(config_for(*words).data)
    assert splits.labels == ["very bad", "好", "3"]
    assert (len(splits.train), len(splits.test), len(splits.unlabeled)) == (0, 0, 60)


def test_a_list_of_classes_may_be_longer_than_any_file_name(published_bert):
    listed = [f"topic {letter * 9}?" for letter in "abcdefghijklmnopqrstuvwxyz"]
    words = f"data.path={tickets()}", f"data.classes=[{','.join(listed)}]"
    assert config_for(*words, f"init_from={published_bert}").data.classes == listed


def test_inspect_counts_the_texts_of_a_file_without_labels(cli, published_bert):
    words = tickets(), CLASSES, f"init_from={published_bert}", "--json"
    [found] = cli("sentilab", "inspect", *words).json_lines()
    assert (found["rows"], found["n_train"], found["n_unlabeled"]) == (60, 0, 60)


def test_a_run_without_labels_claims_no_accuracy_and_serves_every_command(cli, train):
    outcome = train(f"data.path={tickets()}", CLASSES, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["test_accuracy"] is result["val_accuracy"] is None
    assert "not calibrated" in outcome.out and "accuracy" not in outcome.out
    predicted = [answer.label for answer in Predictor.load("run").predict(DEMO.texts[:60])]
    shares = {label: predicted.count(label) / 60 for label in result["labels"]}
    assert result["other_figures"]["unlabeled_class_shares"] == pytest.approx(shares)

    cli("sentilab", "evaluate", "run", "tickets.csv", "--to-label", "todo.csv", "--rows=9").ok()
    assert len(read_csv("todo.csv")) == 9
    assert cli("predict", "--checkpoint=run", "--explain", "--json", "So dull").json_lines()
    cli("sentilab", "report", "run").ok()
    assert "Class shares" in Path("run/report.html").read_text()


def test_names_alone_train_without_any_unlabeled_text(train):
    outcome = train(f"data.path={tickets()}", CLASSES, "data.unlabeled=false").ok()
    assert "not calibrated" in outcome.out and "nan" not in outcome.out


def test_one_label_for_a_class_and_none_for_another_is_enough(cli, train):
    first = [int(np.argmax(DEMO.targets == target)) for target in (0, 1)]
    words = f"data.path={labelled(first)}", f"data.unlabeled_path={tickets()}", CLASSES
    train(*words, "hydra.run.dir=run").ok()
    assert result_of("run")["labels"] == ["negative", "positive", "off topic"]
    assert (result_of("run")["n_train"], result_of("run")["n_unlabeled"]) == (2, 58)
    cli("sentilab", "evaluate", "run", "tickets.csv", "--to-label", "todo.csv").ok()
    offered = {row["text"] for row in read_csv("todo.csv")}
    assert len(offered) > 40 and not offered & {DEMO.texts[row] for row in first}


def test_a_run_with_few_labels_resumes_to_the_same_weights(train, monkeypatch, cli):
    words = f"data.path={labelled(range(100, 130))}", f"data.unlabeled_path={tickets()}", CLASSES
    train(*words, "hydra.run.dir=whole").ok()
    interrupt_once(monkeypatch, Optimizers, "step", 3)
    assert train(*words, "hydra.run.dir=cut").code == 130
    cli("train", "resume=cut").ok()
    assert same_weights("whole", "cut")


def test_the_linear_model_gets_its_say_where_the_encoder_is_useless(train):
    words = (
        f"data.path={labelled(range(350))}",
        f"data.test_path={labelled(range(400, 700), 't.csv')}",
    )
    train(*words, "recipe=pretrained", "trainer.epochs=0.2", "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["n_val"] == 0
    assert result["transformer_test_accuracy"] + 0.05 < result["test_accuracy"]
    assert result["test_accuracy"] > result["linear_test_accuracy"] - 0.03


@pytest.mark.parametrize(
    "words, phrase",
    [
        (["data.classes=[0,1]"], "its name says nothing"),
        (["data.classes=[a b]"], "needs 2 to"),
        (["data.classes=[bad,Bad]"], "twice"),
        (["data.classes=bad,good"], "is not a file"),
        ([CLASSES, "recipe=finetune"], "needs recipe=pretrained"),
        ([CLASSES, "task=regression"], "not for task=regression"),
        (["data.classes=[negative,neutral]", "data.path=labelled.csv"], "'positive', which"),
    ],
)
def test_classes_that_cannot_work_are_refused(train, words, phrase):
    labelled(range(20))
    train(f"data.path={tickets()}", *words).refused(phrase)


@pytest.mark.slow
def test_a_real_encoder_sorts_reviews_from_the_names_alone(cli):
    texts = write_csv("texts.csv", "text", [[text] for text in DEMO.texts[:300]])
    words = f"data.test_path={labelled(range(400, 600))}", "data.classes=[negative,positive]"
    cli("train", f"data.path={texts}", *words, "hydra.run.dir=run").ok()
    assert result_of("run")["test_accuracy"] > 0.7
