"""Published weights must give the same outputs in sentilab's blocks as in transformers."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import snapshot_download
from published_models import SIZES, as_sentence_transformer, publish, use_stand_in
from support import in_new_process, result_of

from sentilab import Predictor
from sentilab.data.batches import pad
from sentilab.launch.compose import config_for
from sentilab.model.layouts import Padded, padding_mask
from sentilab.model.packing import PackedTexts
from sentilab.runs.loading import load_any_model

TEXTS = ["Good.", "The plot was dull, but the cast was great.", "Café [MASK] 😀"]
SENTIMENTS = {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}}
SHORT = "experiment=demo", "data.train_size=40", "data.test_size=10", "trainer.device=cpu"


def edit(file, **values):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | values))


@pytest.mark.parametrize("with_head", [False, True])
@pytest.mark.parametrize("family", SIZES)
@torch.no_grad()
def test_hidden_states_agree_on_padded_batches(family, with_head):
    head = "ForCausalLM" if family in ("gpt2", "llama") else "ForMaskedLM"
    theirs, _ = publish(
        "model", family, head if with_head else "", shard="20KB" if with_head else "1GB"
    )
    spec, model = load_any_model(Path("model"))
    ids, lengths = pad(spec.tokenizer.encode([*TEXTS, "so long " * 40]))
    real = padding_mask(ids, lengths)
    expected = theirs.base_model(ids, attention_mask=real.long()).last_hidden_state[real]
    for layout in (Padded(real), PackedTexts(ids, lengths, spec.config.causal)):
        found = model.encoder(ids, lengths, layout)[real]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", SIZES)
def test_a_published_classifier_gives_its_own_probabilities(cli, family):
    theirs, tokenizer = publish("model", family, "ForSequenceClassification", **SENTIMENTS)
    found = cli("predict", "--checkpoint", "model", "--json", *TEXTS).json_lines()
    for text, answer in zip(TEXTS, found, strict=True):
        logits = theirs(torch.tensor([tokenizer.encode(text).ids])).logits[0]
        expected = dict(zip(["NEGATIVE", "POSITIVE"], logits.softmax(0).tolist(), strict=True))
        assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)


def test_checkpoints_with_old_weight_names_or_half_precision_load():
    publish("model")
    expected = load_any_model(Path("model"))[1].state_dict()
    weights = safetensors.torch.load(Path("model/model.safetensors").read_bytes())
    old = {n.replace("Norm.weight", "Norm.gamma"): t.half() for n, t in weights.items()}
    old = {name.replace("Norm.bias", "Norm.beta"): tensor for name, tensor in old.items()}
    safetensors.torch.save_file(old, "model/model.safetensors")
    torch.testing.assert_close(
        load_any_model(Path("model"))[1].state_dict(), expected, atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("prompt", ["The plot was", ""])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_greedy_text_is_that_of_transformers(cli, prompt, family):
    theirs, tokenizer = publish("gpt", family, "ForCausalLM")
    ids = torch.tensor([tokenizer.encode(prompt).ids or [0]])
    expected = theirs.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12)
    words = "generate", "gpt", prompt, "--temperature=0", "--max-tokens=12", "--json"
    [found] = cli("sentilab", *words).json_lines()
    assert found["text"] == tokenizer.decode(expected[0].tolist()).lstrip()


def test_a_published_classifier_can_be_evaluated_probed_and_compared_with_a_run(cli, demo_run):
    publish("theirs", "distilbert", "ForSequenceClassification", **SENTIMENTS)
    Path("rows.csv").write_text("text,label\nGood.,positive\nBad.,negative\nFine.,positive")
    answers = Predictor.load("theirs").predict(["Good.", "Bad.", "Fine."])
    right = [a.label[0] == first for a, first in zip(answers, "PNP", strict=True)]
    [scores] = cli("sentilab", "evaluate", "theirs", "rows.csv", "--json").json_lines()
    assert (scores["accuracy"], scores["seen_rows"]) == (pytest.approx(sum(right) / 3), None)
    cli("sentilab", "evaluate", "theirs").refused("Name labelled data")
    assert "negation" in cli("sentilab", "probe", "theirs").ok().out

    [compared] = cli("sentilab", "compare", demo_run, "theirs", "--json").json_lines()
    ours, theirs = (group["test_accuracy"]["mean"] for group in compared["groups"])
    only_ours, only_theirs = compared["paired_test"]["only_right"]
    assert ours - theirs == pytest.approx((only_ours - only_theirs) / result_of(demo_run)["n_test"])
    assert ours > theirs
    assert "theirs" in cli("sentilab", "compare", demo_run, "theirs", "--rank").ok().out
    cli("sentilab", "compare", "theirs").refused("Name a run too")


@pytest.mark.parametrize(
    "spoil, phrase",
    [
        (lambda: edit("m/config.json", model_type="t5"), "architecture 't5'. These load: bert"),
        (lambda: edit("m/config.json", hidden_act="mish"), "hidden_act=mish"),
        (lambda: edit("m/config.json", position_embedding_type="alibi"), "=alibi"),
        (lambda: edit("m/config.json", max_position_embeddings=None), "incomplete or damaged"),
        (lambda: edit("m/config.json", num_hidden_layers=3), "lacks the weight encoder.layer.2"),
        (lambda: edit("m/config.json", intermediate_size=9), "do not fit its config"),
        (lambda: Path("m/model.safetensors").rename("m/pytorch_model.bin"), "can hold code"),
        (lambda: Path("m/model.safetensors").write_bytes(b"\x09" + bytes(7)), "incomplete"),
        (lambda: Path("m/tokenizer.json").unlink(), "has no tokenizer.json"),
    ],
)
def test_what_cannot_load_is_refused_by_its_cause(cli, spoil, phrase):
    publish("m")
    spoil()
    cli("train", *SHORT, "init_from=m").refused(phrase)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "family, head, settings",
    [
        ("modernbert", "ForMaskedLM", {"position_embedding_type": "sans_pos"}),
        ("modernbert", "ForMaskedLM", {"classifier_activation": "silu"}),
        ("modernbert", "ForMaskedLM", {"tie_word_embeddings": False}),
        ("modernbert", "ForSequenceClassification", {"position_embedding_type": "sans_pos"}),
        ("llama", "ForSequenceClassification", {"tie_word_embeddings": False}),
    ],
)
@torch.no_grad()
def test_a_setting_that_no_loaded_layer_reads_is_ignored(family, head, settings):
    theirs, _ = publish("m", family, head, **settings)
    spec, model = load_any_model(Path("m"))
    ids, lengths = pad(spec.tokenizer.encode(TEXTS[1:2]))
    expected = theirs.base_model(ids).last_hidden_state
    encoder = (model.members["transformer"] if spec.labels else model).encoder
    torch.testing.assert_close(encoder(ids, lengths), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "family, head, key, value",
    [
        ("modernbert", "ForSequenceClassification", "classifier_activation", "silu"),
        ("modernbert", "ForMaskedLM", "mlp_bias", True),
        ("gpt2", "ForCausalLM", "scale_attn_weights", False),
        ("gpt2", "ForCausalLM", "tie_word_embeddings", False),
        ("llama", "ForCausalLM", "tie_word_embeddings", False),
    ],
)
def test_a_setting_that_a_loaded_layer_lacks_is_refused(cli, family, head, key, value):
    publish("m", family, head, **{key: value})
    cli("predict", "--checkpoint", "m", "Good.").refused(f"{key}={value}")


def test_an_end_of_text_token_with_the_id_0_closes_each_text():
    _, tokenizer = publish("m", "gpt2", "ForCausalLM", eos_token_id=7)
    assert tokenizer.token_to_id("<|endoftext|>") == 0
    [ids] = load_any_model(Path("m"))[0].tokenizer.encode(["Good."])
    assert ids[-1] == 0


def test_a_setting_that_contradicts_the_checkpoint_is_refused(cli, published_bert):
    words = "train", *SHORT, f"init_from={published_bert}"
    cli(*words, "model.d_model=64").refused("needs model.d_model=16")
    cli(*words, "data.max_length=49").refused("has learned 48 positions")
    cli(*words, "tokenizer=trained").refused("tokenizer.name=trained conflicts")
    cli(*words, "recipe=gpt").refused("cannot go on as task=causal_lm")
    cli("predict", "--checkpoint", published_bert, "a").refused("an encoder without classes")


@pytest.mark.parametrize(
    "settings, kind",
    [
        ({"problem_type": "multi_label_classification"}, "multi-label"),
        ({"problem_type": "regression"}, "regression"),
        ({"num_labels": 1}, "regression"),
    ],
)
def test_a_head_for_another_task_is_named_and_not_used(cli, settings, kind):
    publish("m", "bert", "ForSequenceClassification", **settings)
    cli("predict", "--checkpoint", "m", "Good.").refused(f"m has a {kind} head")
    assert f"has a {kind} head" in cli("train", *SHORT, "init_from=m", "trainer.epochs=1").ok().err


@pytest.mark.parametrize("lowercase", [False, True])
def test_a_sentence_transformer_lowers_the_case_if_it_says_so(cli, published_bert, lowercase):
    as_sentence_transformer(shutil.copytree(published_bert, "m"), {}, do_lower_case=lowercase)
    cli("train", *SHORT, "init_from=m", "trainer.epochs=1", "hydra.run.dir=run").ok()
    loud, quiet = Predictor.load("run").predict(["A GREAT FILM", "a great film"])
    assert (loud.probabilities == quiet.probabilities) == lowercase


@pytest.fixture
def served(hub, published_bert, monkeypatch):
    """Make the stand-in hub serve an encoder under every repository name."""
    use_stand_in(hub, monkeypatch)
    hub.folder = shutil.copytree(published_bert, Path("served").absolute())
    return hub


def test_a_revision_may_be_a_pull_request(cli, served):
    # The stand-in hub looks for refs/pr/1 in this folder.
    (served.folder / "pr/1").mkdir(parents=True)
    (served.folder / "config.json").rename(served.folder / "pr/1/config.json")
    words = "init_from=owner/name@refs/pr/1", "trainer.epochs=1", "hydra.run.dir=run"
    cli("train", *SHORT, *words).ok()
    assert result_of("run")["resolved"]["init_from"] == f"owner/name@{'c' * 40}"
    cli("train", *SHORT, "init_from=owner/name@refs/pr/2").refused(
        "name@refs/pr/2", "nor a model on the hub"
    )


def test_a_mirrors_plain_404_counts_as_a_missing_optional_file(cli, served, monkeypatch):
    handler = served.RequestHandlerClass
    send = handler.send_header
    monkeypatch.setattr(
        handler, "send_header", lambda *words: words[1] == "X-Error-Code" or send(*words)
    )
    outcome = cli("train", *SHORT, "init_from=owner/name", "trainer.epochs=1").ok()
    assert "modules.json" not in outcome.err
    assert sum("modules.json" in path for path in served.requests) == 1


def test_a_model_that_another_program_fetched_works_without_the_hub(cli, served):
    snapshot_download("owner/name")
    served.refusal = 503
    outcome = cli("train", *SHORT, "init_from=owner/name", "trainer.epochs=1").ok()
    assert outcome.err.count("taken to have no modules.json") == 1


def test_a_hub_that_fails_midway_does_not_change_a_models_pooling(cli, served):
    as_sentence_transformer(served.folder, {"pooling_mode": "cls"})
    snapshot_download("owner/name", allow_patterns="config.json")
    served.refusal = 503
    cli("train", *SHORT, "init_from=owner/name").refused("Could not get owner/name", "503")
    served.refusal = None
    assert config_for("init_from=owner/name").model.pooling == "first"


def test_a_hub_model_is_pinned_and_fetched_once(hub, published_bert):
    hub.folder = shutil.copytree(published_bert, Path("served").absolute())
    words = "train", *SHORT, "init_from=owner/name"
    hub.token = "secret"
    in_new_process(*words, env=hub.env).refused("owner/name", "is gated")
    hub.token = None
    in_new_process(*words, "hydra.run.dir=run", env=hub.env).ok()
    assert result_of("run")["resolved"]["init_from"] == f"owner/name@{'c' * 40}"
    assert all("/main/" not in path for path in hub.requests if "config.json" not in path)
    hub.requests.clear()
    again = in_new_process("predict", "--checkpoint", "owner/name", "a", env=hub.env)
    again.refused("an encoder without classes")
    assert not hub.requests
