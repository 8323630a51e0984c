"""After `export --format transformers`, that library must give sentilab's probabilities."""

import json
import shlex
from pathlib import Path

import pytest
import torch
import transformers
from published_models import SIZES, publish
from support import result_of

from sentilab import Predictor
from sentilab.runs.row_files import SEEN

SHORT = "experiment=demo", "data.train_size=120", "data.val_size=20", "data.test_size=10"
SHORT += "trainer.device=cpu", "trainer.epochs=1", "hydra.run.dir=run"
TEXTS = ["Good.", "The plot was dull,<br />but the cast was great.", "\uff23afé \u2019s 😀"]
FAMILIES = [family for family in SIZES if family != "llama"]
EXPORT = "sentilab", "export", "run", "--format", "transformers"


def assert_same_probabilities(folder="run/transformers", tolerance=1e-4, **options):
    model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(loading.values())  # No weight is missing, unexpected or of another size.
    pipeline = transformers.pipeline("text-classification", model, tokenizer=folder, device="cpu")
    found = pipeline(TEXTS, top_k=None, batch_size=1 if model.config.pad_token_id is None else 3)
    for theirs, ours in zip(found, Predictor.load("run").predict(TEXTS), strict=True):
        by_label = {answer["label"]: answer["score"] for answer in theirs}
        assert by_label == pytest.approx(ours.probabilities, abs=tolerance)
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tuned_encoder_is_exported_as_its_original_model_family(cli, family):
    publish("theirs", family)
    pooling = ["model.pooling=last"] if family == "gpt2" else []
    cli("train", *SHORT, "init_from=theirs", *pooling).ok()
    assert "truncation=True" in cli(*EXPORT).ok().err
    model = assert_same_probabilities()
    assert model.config.architectures == [type(model).__name__]
    assert model.config.model_type == family
    assert_same_probabilities(tolerance=0.02, dtype=torch.float16)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_published_classifier_keeps_its_layers(cli, family):
    labels = {0: "NEGATIVE", 1: "POSITIVE"}
    theirs, _ = publish("theirs", family, "ForSequenceClassification", id2label=labels)
    cli("train", *SHORT, "init_from=theirs").ok()
    cli(*EXPORT).ok()
    assert assert_same_probabilities().config.num_hidden_layers == theirs.config.num_hidden_layers


def test_a_llama_is_refused_with_a_pointer_to_onnx(cli):
    publish("theirs", "llama")
    cli("train", *SHORT, "init_from=theirs").ok()
    cli(*EXPORT).refused("LLaMA", "onnx")


def test_a_run_without_a_record_of_its_family_is_written_as_one_that_fits(cli):
    publish("theirs", "roberta")
    cli("train", *SHORT, "init_from=theirs", "model.pooling=first").ok()
    file = Path("run/model/config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"family": ""}))
    cli(*EXPORT).ok()
    assert assert_same_probabilities().config.model_type == "bert"


def test_an_ensemble_is_refused_with_a_command_that_trains_the_encoder_alone(cli, published_bert):
    cli("train", *SHORT, "recipe=pretrained", f"init_from={published_bert}").ok()
    (outcome := cli(*EXPORT)).refused("linear part")
    assert not Path("run/transformers").exists()
    cli(*shlex.split(outcome.err.rpartition("alone: ")[2]), "hydra.run.dir=alone").ok()
    assert result_of("alone")["n_train"] == result_of("run")["n_train"]
    cli("sentilab", "export", "alone", "--format=transformers").ok()


def test_what_transformers_cannot_hold_is_refused_and_no_model_is_replaced(cli, published_bert):
    cli("train", *SHORT, f"init_from={published_bert}", "model.pooling=attention").ok()
    cli(*EXPORT).refused("model.pooling=first model.head=tanh")
    cli(*EXPORT, "--max-mb=3").refused("--format onnx")
    Path("run/model", SEEN).unlink()
    cli(*EXPORT, "-o", "run/model", "--overwrite").refused("other things than an export")
    cli("train", *SHORT[:-1], "recipe=reference", "hydra.run.dir=own").ok()
    cli("sentilab", "export", "own", "--format=transformers").refused("no architecture like")
