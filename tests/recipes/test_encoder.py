"""These tests fine-tune published models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from published_models import as_sentence_transformer, publish
from support import TINY, interrupt_once, result_of, same_weights, weights_of

from sentilab import Predictor, TextClassifier
from sentilab.data.demo import load_demo
from sentilab.launch.compose import config_for, plan
from sentilab.launch.parent import choice
from sentilab.recipes.stages.budget import apply_tuning_budget
from sentilab.runs.loading import load_any_model
from sentilab.training.optimizers import Optimizers

SHORT = "experiment=demo", "data.train_size=120", "data.test_size=40", "trainer.device=cpu"


def test_a_run_starts_from_the_published_weights_and_loads_without_them(cli):
    publish("theirs", "roberta", "ForMaskedLM")
    before = load_any_model(Path("theirs"))[1].state_dict()
    frozen = "trainer.lr=1e-12", "hydra.run.dir=run"
    assert "Starting from" in cli("train", *SHORT, "init_from=theirs", *frozen).ok().err
    shutil.rmtree("theirs")
    result, after = result_of("run"), weights_of("run")
    assert result["choices"]["recipe"] == "encoder"
    torch.testing.assert_close({name: after[name] for name in before}, before)
    # The linear probe alone reaches this accuracy.
    assert result["history"]["train"][0]["train_accuracy"] > 0.6
    assert not result["n_seen_test"] and not any("record" in text for text in result["warnings"])
    predictor = Predictor.load("run")
    assert predictor.explain("A fine film.")
    with_break, plain = predictor.predict(["Fine<br />film", "Fine film"])
    assert with_break.probabilities == plain.probabilities
    assert (
        config_for("init_from=run").trainer == config_for(f"init_from={Path('run/model')}").trainer
    )
    assert config_for("init_from=run").trainer.lr < 2e-4


@pytest.mark.parametrize(("budget", "layers"), [(200_000, {"0", "1"}), (1000, {"1"})])
def test_a_few_rows_all_train_and_move_the_layers_that_the_budget_pays_for(
    cli, published_bert, budget, layers
):
    before = load_any_model(published_bert)[1].state_dict()
    words = "data.train_size=16", f"trainer.token_budget={budget}", "hydra.run.dir=run"
    cli("train", *SHORT, f"init_from={published_bert}", *words).ok()
    after, result = weights_of("run"), result_of("run")
    moved = {name.split(".")[2] for name in before if not torch.equal(before[name], after[name])}
    assert moved == layers
    assert (result["n_train"], result["n_val"]) == (16, 0)
    assert result["history"]["train"][-1]["position"] >= 16


@pytest.mark.parametrize(("length", "batch_size", "epochs"), [(20, 32, 3), (256, 16, 1)])
def test_long_texts_come_in_smaller_batches(published_bert, length, batch_size, epochs):
    trainer = config_for(f"init_from={published_bert}").trainer
    settled = apply_tuning_budget(trainer, [np.zeros(length)] * 1700)
    assert (settled.batch_size, settled.epochs) == (batch_size, epochs)


def test_an_encoder_run_resumes_to_the_same_model(cli, published_bert, monkeypatch):
    words = "train", *SHORT, f"init_from={published_bert}"
    cli(*words, "hydra.run.dir=whole").ok()
    interrupt_once(monkeypatch, Optimizers, "step", 3)
    assert cli(*words, "hydra.run.dir=broken").code == 130
    assert "linear_probe: preparing" not in cli("train", "resume=broken").ok().err
    assert same_weights("whole", "broken")


@pytest.mark.parametrize(
    "stated, pooling",
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "first"),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, "mean"),
        ({"pooling_mode": "lasttoken"}, "last"),
    ],
)
def test_a_sentence_transformer_keeps_its_pooling(published_bert, stated, pooling):
    as_sentence_transformer(shutil.copytree(published_bert, "st"), stated)
    assert config_for("init_from=st").model.pooling == pooling
    assert config_for("init_from=st", "model.pooling=attention").model.pooling == "attention"


def test_a_decoder_keeps_its_pooling_too():
    publish("st", "gpt2")
    as_sentence_transformer("st", {"pooling_mode_lasttoken": True})
    assert config_for("init_from=st").model.pooling == "last"


@pytest.mark.parametrize(
    "stated, name",
    [
        ({"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False}, "max_tokens"),
        ({"pooling_mode": "weightedmean", "include_prompt": True}, "weightedmean"),
        ({"pooling_mode": ["cls", "mean"]}, "cls and mean"),
    ],
)
def test_a_pooling_that_we_lack_is_refused_by_name(cli, published_bert, stated, name):
    as_sentence_transformer(shutil.copytree(published_bert, "st"), stated)
    cli("train", *SHORT, "init_from=st").refused(f"the pooling '{name}'", "model.pooling=mean")
    assert config_for("init_from=st", "model.pooling=mean").model.pooling == "mean"


@pytest.mark.parametrize("text, length", [({"max_seq_length": 20}, 20), ({}, 30)])
def test_a_sentence_transformer_reads_as_much_as_it_was_trained_to(published_bert, text, length):
    as_sentence_transformer(shutil.copytree(published_bert, "st"), {}, **text)
    Path("st/tokenizer_config.json").write_text(json.dumps({"model_max_length": 30}))
    assert config_for("init_from=st").data.max_length == length
    assert config_for("init_from=st", "data.max_length=48").data.max_length == 48


def test_without_the_published_weights_every_weight_learns(cli, published_bert):
    words = "train", *SHORT, f"init_from={published_bert}", "init_weights=false", "trainer.epochs=1"
    cli(*words, "hydra.run.dir=run").ok()
    cli(*words, "trainer.lr=1e-12", "hydra.run.dir=start").ok()
    start, end = weights_of("start"), weights_of("run")
    assert [name for name in start if torch.allclose(start[name], end[name], 0, 1e-9)] == []
    assert recipe_after("run") == "finetune"


def recipe_after(parent):
    return plan([f"init_from={parent}"]).jobs[0].choices["recipe"]


@pytest.mark.parametrize("block", ["model.ffn=gelu_tanh", "model.embedding_norm=true"])
def test_a_model_trained_from_scratch_with_bert_style_blocks_is_not_treated_as_published(
    cli, block
):
    cli("train", *TINY, "recipe=reference", block, "hydra.run.dir=parent").ok()
    cli("train", *SHORT, "init_from=parent", "trainer.epochs=1", "hydra.run.dir=child").ok()
    assert {recipe_after(path) for path in ("parent", "parent/model", "child")} == {"finetune"}


def test_every_descendant_of_a_published_model_is_tuned_gently(cli, published_bert):
    for parent, run in ((published_bert, "child"), ("child", "grandchild")):
        words = "recipe=finetune", f"init_from={parent}", "trainer.epochs=1", f"hydra.run.dir={run}"
        cli("train", *SHORT, *words).ok()
    assert recipe_after("grandchild") == "encoder"
    shutil.rmtree("child")
    assert recipe_after(shutil.copytree("grandchild/model", "copy")) == "encoder"
    assert recipe_after(shutil.move("grandchild", "child")) == "encoder"
    Path("child/result.json").write_text("{")
    assert recipe_after("child/model") == "encoder"


def test_the_default_encoder_depends_on_the_language(published_bert, monkeypatch):
    other = shutil.copytree(published_bert, Path("other").absolute())
    monkeypatch.setattr(choice, "ENGLISH", str(published_bert))
    monkeypatch.setattr(choice, "MULTILINGUAL", str(other))
    monkeypatch.setattr("sentilab.data.tokenizer_choice.TokenizerConfig.name", str(published_bert))
    labels = ["a", "b"] * 20
    english = ["It was the film", "It was the plot"] * 20
    for texts, encoder in ((english, published_bert), (["좋은 영화", "나쁜 영화"] * 20, other)):
        rows = (f"{text} {n},{labels[n]}" for n, text in enumerate(texts))
        Path("rows.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
        assert config_for("recipe=pretrained", "data.path=rows.csv").init_from == str(encoder)
        fitted = TextClassifier("pretrained").fit(texts, labels)
        assert fitted.result_.config.init_from == str(encoder)


def test_a_published_gpt_is_tuned_on_the_users_text(cli):
    publish("gpt", "gpt2", "ForCausalLM")
    Path("texts.txt").write_text("\n".join(load_demo(1).train.texts[:60]))
    words = "train", "recipe=gpt", "init_from=gpt", "data.path=texts.txt", "trainer.epochs=1"
    cli(*words, "trainer.lr=1e-12", "hydra.run.dir=untouched").ok()
    cli(*words, "hydra.run.dir=run").ok()
    assert result_of("run")["config"]["trainer"]["lr"] < 2e-4
    assert result_of("run")["test_loss"] < result_of("untouched")["test_loss"]
    assert cli("sentilab", "generate", "run", "The").ok().out.startswith("The")


def test_a_tuned_classifier_keeps_its_head_and_exports(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    labels = {0: "POSITIVE", 1: "NEGATIVE"}
    publish("theirs", "xlm-roberta", "ForSequenceClassification", id2label=labels)
    frozen = "trainer.lr=1e-12", "data.val_size=0", "hydra.run.dir=run"
    cli("train", *SHORT, "init_from=theirs", *frozen).ok()
    [before], [after] = (Predictor.load(path).predict("So dull.") for path in ("theirs", "run"))
    by_name = {name.upper(): share for name, share in after.probabilities.items()}
    assert by_name == pytest.approx(before.probabilities, abs=1e-5)

    cli("sentilab", "export", "run", "--output", "export").ok()
    ids = Predictor.load("run").spec.tokenizer.encode(["So dull."])[0].tolist()
    inputs = {"input_ids": [[*ids, 1]], "attention_mask": [[1] * len(ids) + [0]]}
    [[found]] = onnxruntime.InferenceSession("export/model.onnx").run(None, inputs)
    assert found.tolist() == pytest.approx([*after.probabilities.values()], abs=1e-5)
    assert "fine-tuned from theirs" in Path("export/README.md").read_text()
