"""Fine-tuning a published model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from published_models import publish
from support import interrupt_once, result_of, same_weights, weights_of

from sentilab import Predictor, TextClassifier
from sentilab.data.demo import load_demo
from sentilab.launch import starting_point
from sentilab.launch.compose import config_for
from sentilab.recipes.steps.budget import within_tuning_budget
from sentilab.runs.loading import load_any
from sentilab.training.optimizers import Optimizers

SHORT = "experiment=demo", "data.train_size=120", "data.test_size=40", "trainer.device=cpu"


def test_the_run_starts_from_the_weights_and_then_does_without_them(cli):
    publish("theirs", "roberta", "ForMaskedLM")
    before = load_any(Path("theirs"))[1].state_dict()
    frozen = "trainer.lr=1e-12", "hydra.run.dir=run"
    assert "Starting from" in cli("train", *SHORT, "init_from=theirs", *frozen).ok().err
    shutil.rmtree("theirs")
    result, after = result_of("run"), weights_of("run")
    assert result["choices"]["recipe"] == "pretrained"
    torch.testing.assert_close({name: after[name] for name in before}, before)
    assert result["history"]["train"][0]["train_accuracy"] > 0.6  # by the linear probe alone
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
    before = load_any(published_bert)[1].state_dict()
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
    settled = within_tuning_budget(trainer, [np.zeros(length)] * 1700)
    assert (settled.batch_size, settled.epochs) == (batch_size, epochs)


def test_it_resumes_to_the_same_model(cli, published_bert, monkeypatch):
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
    shutil.copytree(published_bert, "st")
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    Path("st/modules.json").write_text(json.dumps(modules))
    Path("st/1_Pooling").mkdir()
    Path("st/1_Pooling/config.json").write_text(json.dumps(stated))
    assert config_for("init_from=st").model.pooling == pooling
    assert config_for("init_from=st", "model.pooling=attention").model.pooling == "attention"


def test_the_encoder_follows_the_language(published_bert, monkeypatch):
    other = shutil.copytree(published_bert, Path("other").absolute())
    monkeypatch.setattr(starting_point, "ENGLISH", str(published_bert))
    monkeypatch.setattr(starting_point, "MULTILINGUAL", str(other))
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
