import random
import shutil
from pathlib import Path

import pytest
import torch
from support import TINY, classifier, interrupt_once, padded, result_of, same_weights

from sentilab import Predictor
from sentilab.config import FileOptions, ModelConfig
from sentilab.data.batches import pad
from sentilab.readers.records import read_file
from sentilab.recipes.stages.supervised import adversarial_logits
from sentilab.recipes.store import Store
from sentilab.training.trainer import Trainer

WORDS = {name: [f"{name}{n}" for n in range(4)] for name in ("apple", "berry", "cherry", "date")}
FILLER = ["the", "my", "is", "an", "we", "to"]
QUICK = "tokenizer=trained", "trainer.device=cpu", "data.test_size=0"


def write(name, labels, rows=25, seed=0):
    """Write synthetic texts, each of three filler words and one word that gives the label away."""
    rng = random.Random(seed)
    lines = [
        " ".join([*rng.sample(FILLER, 3), f"{rng.choice(WORDS[label.lower()])},{label}"])
        for label in labels
        for _ in range(rows)
    ]
    Path(name).write_text("\n".join(["text,label", *lines]))


def accuracy(cli, run, data):
    return cli("sentilab", "evaluate", run, data, "--json").json_lines()[0]["accuracy"]


@pytest.mark.parametrize("recipe", ["fast", "linear"])
def test_validation_is_scored_before_the_final_fit_learns_its_rows(cli, recipe):
    rng = random.Random(0)
    for name in ("a", "val"):  # The labels are random, so only a model that saw them can know them.
        lines = (f"{' '.join(rng.choices('abcdefghijklmnop', k=12))},{n % 2}" for n in range(100))
        Path(f"{name}.csv").write_text("\n".join(["text,label", *lines]))
    settings = "data.path=a.csv", "data.val_path=val.csv", f"recipe={recipe}", *QUICK
    for refit in (True, False):
        cli("train", *settings, f"steps.refit={refit}", f"hydra.run.dir={refit}").ok()
    reported = result_of("True")["val_accuracy"]
    assert (
        reported == result_of("False")["val_accuracy"] == accuracy(cli, "False", "val.csv") < 0.65
    )
    predictor, val = Predictor.load("True"), read_file(Path("val.csv"), FileOptions())
    linear = predictor.model.members["linear"]
    guesses = linear(*pad(predictor.spec.tokenizer.encode(val.texts))).argmax(dim=1)
    assert (guesses == torch.arange(100) % 2).float().mean() > 0.85
    assert predictor.predict("a b c d")[0].confidence < 0.7


def test_the_run_says_what_the_linear_part_does_alone(cli, demo_run):
    result = result_of(demo_run)
    cli("train", "experiment=demo", "recipe=linear", "hydra.run.dir=alone").ok()
    for split in ("val", "test"):
        assert result[f"linear_{split}_accuracy"] == result_of("alone")[f"{split}_accuracy"]
    gain = 100 * (result["val_accuracy"] - result["linear_val_accuracy"])
    said = f"{result['linear_test_accuracy']:.2%} alone on the test rows. "
    said += f"The Transformer adds {gain:.1f} points"
    assert said in cli("train", f"resume={demo_run}").ok().out
    cli("sentilab", "report", demo_run, "-o", "page.html").ok()
    assert said in Path("page.html").read_text(encoding="utf-8")
    write("a.csv", ["apple", "berry"])
    assert "within the noise of 5 validation" in cli("train", "data.path=a.csv", *QUICK).ok().out


def test_fast_resumes_from_within_each_stage(cli, monkeypatch):
    write("a.csv", WORDS)
    arguments = ["data.path=a.csv", *QUICK, "trainer.epochs=2"]
    cli("train", *arguments, "hydra.run.dir=unbroken").ok()
    arguments.append("hydra.run.dir=broken")
    for stop in [(Store, "prepare", 1), (Trainer, "_update", 8)]:
        with monkeypatch.context() as patch:
            interrupt_once(patch, *stop)
            assert cli("train", *arguments).code == 130
    assert "Resuming train at step 8" in cli("train", "resume=broken").ok().err
    assert same_weights("broken", "unbroken")
    assert result_of("broken")["val_accuracy"] == result_of("unbroken")["val_accuracy"]


@pytest.mark.parametrize("recipe", ["fast", "linear"])
def test_new_rows_add_a_class_and_the_absent_ones_stay(cli, recipe):
    write("old.csv", ["berry", "cherry", "date"])
    write("new.csv", ["apple", "DATE"], seed=1)
    write("test.csv", WORDS, seed=2)
    cli("train", "data.path=old.csv", f"recipe={recipe}", *QUICK, "hydra.run.dir=old").ok()
    shutil.copytree("old/model", "copy")
    for parent in ("old", "copy"):
        settings = "data.path=new.csv", "data.test_path=test.csv", f"init_from={parent}"
        outcome = cli("train", *settings, f"hydra.run.dir=from {parent}").ok()
        assert "Keeping 3 classes, 2 of them without rows here, and adding 1" in outcome.err
        assert "never seen" not in outcome.err
    result = result_of("from old")
    assert (result["labels"], result["choices"]["recipe"].replace("update", "fast")) == (
        ["berry", "cherry", "date", "apple"],
        recipe,
    )
    assert result["test_accuracy"] == accuracy(cli, "from old", "test.csv") > 0.95
    # The copied model has no access to the old rows.
    assert accuracy(cli, "from copy", "test.csv") > 0.95
    cli("sentilab", "evaluate", "from old", "--errors", "errors.csv").ok()


def test_the_adversary_raises_a_learned_texts_loss_by_its_first_order_estimate():
    torch.manual_seed(0)
    config = ModelConfig(
        d_model=8, num_heads=2, window=4, dropout=0, attention_dropout=0, ffn="gelu"
    )
    model, ids, lengths = (
        classifier(config, 20, 9, 2),
        torch.randint(20, (3, 9)),
        torch.tensor([9, 2, 5]),
    )

    # With this bias, all texts but the first count as learned.
    model.head.bias.data = torch.tensor([0.0, 2.5])

    def losses(logits):
        return torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 1]), reduction="none")

    attacked = adversarial_logits(model, ids, lengths, losses, 1e-3)
    layout = padded(ids, lengths)
    x = model.encoder.embedding(ids, layout) * layout.real.unsqueeze(-1)
    clean = losses(model.classify(x, layout))
    (gradient,) = torch.autograd.grad(clean.sum(), x)
    expected = 1e-3 * x.norm(dim=(1, 2)) * gradient.norm(dim=(1, 2)) * torch.tensor([0, 1, 1])
    torch.testing.assert_close(losses(attacked) - clean, expected, rtol=0.05, atol=0)


def test_a_parents_validation_rows_count_as_trained_on(cli):
    for seed, name in enumerate(("old", "val", "new")):
        write(f"{name}.csv", ["apple", "berry"], rows=5, seed=seed)
    own = "data.path=old.csv", "data.val_path=val.csv", "recipe=linear", "hydra.run.dir=old"
    cli("train", *own, *QUICK).ok()
    outcome = cli("train", "init_from=old", "data.path=new.csv", "data.test_path=val.csv").ok()
    assert "has trained on 10 of these 10 test texts" in outcome.err


@pytest.mark.parametrize("setting", ["model.positions=learned", "model.pooling=first"])
def test_a_model_that_needs_whole_texts_trains_without_crops(cli, setting):
    cli("train", *TINY, setting, "hydra.run.dir=whole").ok()
    outcome = cli("train", *TINY, setting, "trainer.crop=4", "hydra.run.dir=cropped").ok()
    assert "trainer.crop has no effect" in outcome.err
    assert result_of("cropped")["history"] == result_of("whole")["history"]
