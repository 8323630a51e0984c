"""A published encoder that is fine-tuned alone gets its family's own head by default."""

import shutil
from pathlib import Path

import pytest
from published_models import as_sentence_transformer, publish
from support import result_of

from sentilab import Predictor
from sentilab.launch.compose import config_for
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of


def head_for(*words):
    model = config_for(*words).model
    return model.pooling, model.head


@pytest.mark.parametrize(
    "family, settings, expected",
    [
        ("roberta", {}, ("first", "tanh")),
        ("distilbert", {}, ("first", "relu")),
        ("modernbert", {}, ("mean", "gelu_norm")),
        ("modernbert", {"classifier_pooling": "cls"}, ("first", "gelu_norm")),
        ("gpt2", {}, ("last", "linear")),
    ],
)
def test_each_family_gets_its_own_head(family, settings, expected):
    publish("m", family, **settings)
    assert head_for("init_from=m") == expected


def test_a_typed_setting_an_ensemble_and_a_sentence_encoder_keep_the_plain_head(published_bert):
    parent = f"init_from={published_bert}"
    assert head_for(parent, "model.pooling=mean") == ("mean", "linear")
    assert head_for(parent, "model.head=relu") == ("mean", "relu")
    assert head_for(parent, "recipe=pretrained") == ("mean", "linear")
    as_sentence_transformer(shutil.copytree(published_bert, "st"), {"pooling_mode": "mean"})
    assert head_for("init_from=st") == ("mean", "linear")


def test_the_linear_probe_fits_the_layer_after_the_hidden_one(cli):
    publish("m", "bert", hidden_size=64)
    words = "experiment=demo", "data.train_size=24", "data.val_size=0", "data.test_size=10"
    words += "trainer.device=cpu", "trainer.epochs=1", "trainer.lr=1e-12", "init_from=m"
    losses = {}
    for probe in ("true", "false"):
        cli("train", *words, f"steps.linear_probe={probe}", f"hydra.run.dir={probe}").ok()
        assert result_of(probe)["config"]["model"]["head"] == "tanh"
        train = splits_of((run := RunFolder(Path(probe))).read_result(), run).train
        answers = Predictor.load(probe).answers(train.texts, train.targets, "train")
        losses[probe] = answers.row_scores("loss").mean()
    assert losses["true"] < losses["false"] - 0.05
