"""After `export --format transformers`, the folder must give the run's probabilities."""

import json
import re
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
OWN_HEADS = {
    "bert": ["model.pooling=first", "model.head=tanh"],
    "modernbert": ["model.pooling=first", "model.head=gelu_norm"],
    "gpt2": ["model.pooling=last"],
}
FOLDER = "run/transformers"


def sentence_transformer():
    from sentence_transformers import SentenceTransformer  # This import takes seconds.

    return SentenceTransformer(FOLDER, device="cpu")


def probabilities_of(model):
    answers = Predictor.load(model).predict(TEXTS)
    return torch.tensor([list(answer.probabilities.values()) for answer in answers])


def assert_same_probabilities():
    model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        FOLDER, output_loading_info=True
    )
    assert not any(loading.values())  # No weight is missing, unexpected or of another size.
    pipeline = transformers.pipeline("text-classification", model, tokenizer=FOLDER, device="cpu")
    found = pipeline(TEXTS, top_k=None, batch_size=1 if model.config.pad_token_id is None else 3)
    for theirs, ours in zip(found, Predictor.load("run").predict(TEXTS), strict=True):
        by_label = {answer["label"]: answer["score"] for answer in theirs}
        assert by_label == pytest.approx(ours.probabilities, abs=1e-4)
    return model


def assert_same_in_sentence_transformers():
    _, loading = transformers.AutoModel.from_pretrained(FOLDER, output_loading_info=True)
    assert not any(loading.values())
    model, expected = sentence_transformer(), probabilities_of("run")
    found = model.encode(TEXTS, convert_to_tensor=True).softmax(dim=1)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(probabilities_of(FOLDER), expected, atol=1e-4, rtol=0)
    assert json.loads(Path(FOLDER, "labels.json").read_text()) == result_of("run")["labels"]
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mean_pooled_model_is_exported_for_sentence_transformers(cli, family):
    theirs, _ = publish("theirs", family)
    cli("train", *SHORT, "init_from=theirs", "model.pooling=mean").ok()
    cli(*EXPORT).ok()
    config = assert_same_in_sentence_transformers()[0].auto_model.config
    assert (config.model_type, config.num_hidden_layers) == (
        family,
        theirs.config.num_hidden_layers,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "family, pooling, head",
    [("bert", "mean", "tanh"), ("bert", "first", "relu"), ("modernbert", "last", "gelu_norm")],
)
def test_a_head_with_a_hidden_layer_is_exported_for_sentence_transformers(
    cli, family, pooling, head
):
    publish("theirs", family)
    cli("train", *SHORT, "init_from=theirs", f"model.pooling={pooling}", f"model.head={head}").ok()
    cli(*EXPORT).ok()
    assert_same_in_sentence_transformers()
    cli(*EXPORT, "--overwrite").ok()


@pytest.mark.parametrize("family", OWN_HEADS)
def test_a_model_with_its_familys_own_head_is_exported_for_transformers(cli, family):
    publish("theirs", family)
    cli("train", *SHORT, "init_from=theirs", *OWN_HEADS[family]).ok()
    cli(*EXPORT).ok()
    model = assert_same_probabilities()
    assert model.config.architectures == [type(model).__name__]
    assert model.config.model_type == family
    torch.testing.assert_close(probabilities_of(FOLDER), probabilities_of("run"), atol=1e-4, rtol=0)


def test_the_printed_code_and_the_cards_code_load_the_form_that_was_written_last(
    cli, published_bert, monkeypatch, capfd
):
    for run, head in (("mean", ["model.pooling=mean"]), ("own", OWN_HEADS["bert"])):
        cli("train", *SHORT[:-1], f"init_from={published_bert}", *head, f"hydra.run.dir={run}").ok()
        words = "export", run, "--format=transformers", "-o", 'a "b"', "--overwrite"
        printed = cli("sentilab", *words).ok().err.partition("and run:")[2]
        [in_card] = re.findall("```python(.*)```", Path('a "b"/README.md').read_text(), re.DOTALL)
        [expected] = Predictor.load(run).predict(["Your first text"])
        for folder, code in ((".", printed), ('a "b"', in_card)):
            with monkeypatch.context() as patch:
                patch.chdir(folder)
                exec(code, {})
            label, score = re.findall(r"(\w+tive)\D+([\d.]+)", capfd.readouterr().out)[0]
            assert float(score) == pytest.approx(expected.probabilities[label], abs=1e-4)
    assert not [*Path('a "b"').glob("[12]_*"), *Path('a "b"').glob("modules.json")]


@pytest.mark.slow
def test_a_sentence_transformers_export_survives_int8_and_can_be_a_parent(cli, published_bert):
    cli("train", *SHORT, f"init_from={published_bert}", "model.pooling=mean").ok()
    cli(*EXPORT).ok()
    model = sentence_transformer()
    with torch.no_grad():  # This rounds each matrix to 255 levels, as int8 quantisation does.
        for weight in (weight for weight in model.parameters() if weight.dim() == 2):
            step = weight.abs().max().clamp(min=1e-9) / 127
            weight.copy_((weight / step).round() * step)
    found, expected = (
        model.encode(TEXTS, convert_to_tensor=True).softmax(1),
        probabilities_of("run"),
    )
    assert (found - expected).abs().max() < (expected - 0.5).abs().max() / 3

    outcome = cli("train", *SHORT[:-1], f"init_from={FOLDER}", "hydra.run.dir=child").ok()
    assert "Keeping 2 classes" in outcome.err
    Path(FOLDER, "2_Dense/config.json").write_text('{"activation_function": "torch.nn.Sigmoid"}')
    cli("predict", "--checkpoint", FOLDER, "Good.").refused("a head made of Dense with Sigmoid")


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
    assert assert_same_in_sentence_transformers()[0].auto_model.config.model_type == "bert"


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
