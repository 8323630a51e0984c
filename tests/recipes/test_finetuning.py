import shutil
from pathlib import Path

import pytest
import torch
from support import TINY, interrupt_once, result_of, same_weights, weights_of

from sentilab.data.demo import load_demo
from sentilab.training.trainer import Trainer

CHILD = [word for word in TINY if not word.startswith("model.")]
FROZEN = "trainer.lr=1e-12"


def shared_weights(one, other):
    a, b = weights_of(one), weights_of(other)
    alike = (name for name in a.keys() & b.keys() if a[name].shape == b[name].shape)
    return {name for name in alike if torch.allclose(a[name], b[name], atol=1e-8, rtol=0)}


@pytest.mark.parametrize("kind", ["gpt", "mlm", "plain"])
def test_a_child_starts_with_its_parents_weights_and_tokenizer(cli, request, kind):
    parent = request.getfixturevalue(f"{kind}_run")
    cli("train", *CHILD, f"init_from={parent}", FROZEN, "hydra.run.dir=child").ok()
    assert shared_weights("child", parent) == weights_of(parent).keys()
    tokenizers = {Path(run, "model/tokenizer.json").read_bytes() for run in (parent, "child")}
    assert len(tokenizers) == 1
    result = result_of("child")
    assert (result["choices"]["recipe"], result["config"]["model"]["d_model"]) == ("finetune", 16)
    assert cli("predict", "--checkpoint", "child", "--json", "great").json_lines()[0]["label"]


def test_without_the_weights_the_same_model_starts_at_random(cli, mlm_run):
    for name, taken in (("with", True), ("without", False)):
        settings = f"init_from={mlm_run}", f"init_weights={taken}", f"hydra.run.dir={name}"
        cli("train", *CHILD, FROZEN, *settings).ok()
    assert not shared_weights("without", mlm_run)
    assert result_of("with")["parameters"] == result_of("without")["parameters"]


def test_other_labels_get_a_new_head(cli, plain_run):
    rows = (f"{text}\t{'ab'[n % 2]}" for n, text in enumerate(load_demo(3).train.texts[:220]))
    Path("own.tsv").write_text("\n".join(["text\tlabel", *rows]))
    settings = f"init_from={plain_run}", "data.path=own.tsv", "hydra.run.dir=child"
    cli("train", *CHILD, FROZEN, *settings).ok()
    new = weights_of("child").keys() - shared_weights("child", plain_run)
    assert new == {"head.weight", "head.bias"}


def test_known_classes_keep_their_rows_of_the_head_beside_a_new_one(cli, plain_run):
    labels = "mixed", "POSITIVE"
    rows = (f"{text}\t{labels[n % 2]}" for n, text in enumerate(load_demo(3).train.texts[:220]))
    Path("own.tsv").write_text("\n".join(["text\tlabel", *rows]))
    settings = *CHILD, FROZEN, f"init_from={plain_run}", "data.path=own.tsv"
    cli("train", *settings, "hydra.run.dir=child").ok()
    assert result_of("child")["labels"] == ["negative", "positive", "mixed"]
    torch.testing.assert_close(
        weights_of("child")["head.weight"][:2], weights_of(plain_run)["head.weight"]
    )
    cli("train", *settings, "init_labels=false", "hydra.run.dir=anew").ok()
    assert result_of("anew")["labels"] == ["mixed", "POSITIVE"]


@pytest.mark.parametrize(
    "setting, named",
    [
        ("model.d_model=32", "model.d_model=32"),
        ("model.causal=false", "model.causal"),
        ("model=reference", "model.d_model=128"),
        ("tokenizer=bert", "tokenizer.name"),
        ("tokenizer.vocab_size=500", "tokenizer.vocab_size"),
        ("data.strip_breaks=false", "data.strip_breaks"),
        ("data.max_length=25", "data.max_length=25"),
        ("recipe=nbsvm", "nbsvm"),
        ("recipe=mlm", "task=masked_lm"),
    ],
)
def test_a_conflicting_override_is_refused_by_name(cli, gpt_run, setting, named):
    cli("train", *CHILD, f"init_from={gpt_run}", setting).refused(named)
    assert not Path("outputs").exists()


def test_overrides_that_fit_the_parent_are_accepted(cli, gpt_run):
    fitting = "model.d_model=16", "model.dropout=0.3", "model.pooling=mean", "data.max_length=8"
    cli("train", *CHILD, f"init_from={gpt_run}", *fitting, "hydra.run.dir=child").ok()
    model = result_of("child")["config"]["model"]
    assert (model["dropout"], model["pooling"]) == (0.3, "mean")
    assert len(weights_of("child")["encoder.embedding.positions"]) == 8
    assert "d_model: 16" in cli("train", f"init_from={gpt_run}", "--cfg", "job").ok().out


def test_a_language_model_can_go_on_learning(cli, gpt_run):
    cli("train", *CHILD, f"init_from={gpt_run}", "recipe=gpt", "hydra.run.dir=more").ok()
    assert result_of("more")["test_loss"] < result_of(gpt_run)["test_loss"]


def test_a_missing_parent_is_refused(cli):
    cli("train", *CHILD, "init_from=no where").refused("no where is not a run folder")


def test_a_child_resumes_without_its_parent(cli, mlm_run, monkeypatch):
    shutil.copytree(mlm_run, "my parent (1)")
    cli("train", *CHILD, "init_from=my parent (1)", "hydra.run.dir=unbroken").ok()
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 3)
        assert cli("train", *CHILD, "init_from=my parent (1)", "hydra.run.dir=broken").code == 130
    shutil.rmtree("my parent (1)")
    cli("train", "resume=broken").ok()
    assert same_weights("broken", "unbroken")


def test_a_pretrained_transformer_can_gain_a_linear_part(cli, mlm_run, tiny_run):
    cli("train", *CHILD, FROZEN, f"init_from={mlm_run}", "recipe=fast", "hydra.run.dir=child").ok()
    name = "encoder.blocks.0.attention.qkv.weight"
    torch.testing.assert_close(
        weights_of("child")[f"members.transformer.{name}"], weights_of(mlm_run)[name]
    )
    assert result_of("child")["linear_test_accuracy"] > 0.5
    cli("train", *CHILD, f"init_from={tiny_run}", "recipe=linear").refused("cannot go on as linear")
