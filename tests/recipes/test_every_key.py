"""In every recipe, each key must change the run, or get a warning or an expected refusal."""

import json
import re
from collections import Counter
from dataclasses import replace
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import pytest
from published_models import publish
from torch.nn.modules.module import register_module_forward_hook

from sentilab import experiment, outcome
from sentilab.config import FileOptions, check, flatten, with_values
from sentilab.config.keys import settings
from sentilab.data.demo import load_demo
from sentilab.data.splits import load_splits
from sentilab.errors import UserError
from sentilab.launch.compose import group_options, plan
from sentilab.launch.parent.inheritance import inherit_settings
from sentilab.recipes.unused_settings import unused_settings
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.training import callbacks
from sentilab.training.scoring import Validation

SMALL = [
    "tokenizer=trained",
    "data.path=train.csv",
    "data.unlabeled_path=more.csv",
    "data.val_size=6",
    "trainer.token_budget=1400",
    "data.test_size=4",
]
SMALL += [
    "trainer.batch_size=7",
    "trainer.device=cpu",
    "trainer.threads=1",
    "trainer.precision=fp32",
    "data.max_length=104",
]
NARROW = ["model.d_model=8", "model.num_heads=2", "model.num_layers=1", "tokenizer.vocab_size=300"]
OWN = {"best": ["steps.pretrain.token_budget=1500", "steps.student.token_budget=1500"]}
OWN["best"] += ["model.gate=true", "trainer.token_budget=2400"]
OWN["fast"], OWN["update"] = ["trainer.token_budget=4800"], ["trainer.token_budget=12000"]
OWN["gpt"] = OWN["mlm"] = OWN["denoise"] = ["trainer.token_budget=1000", "model.d_ff=8"]
OWN["reference"] = OWN["finetune"] = ["trainer.epochs=2"]
OWN["transformer"] = ["trainer.token_budget=2400", "model.lsa_width=4"]
OWN["mlm"] = [*OWN["mlm"], "model.ffn=moe", "model.experts=4", "model.mixer=ssm"]
# These keys name a file, say how to read one, or choose hardware. Other tests cover them.
ELSEWHERE = {
    f"data.{key}"
    for key in (
        *vars(FileOptions()),
        "source",
        "path",
        "subset",
        "val_path",
        "test_path",
        "unlabeled_path",
    )
}
ELSEWHERE |= {
    "tokenizer.name",
    "data.classes",
    "teacher",
    "init_from",
    "init_labels",
    "init_rows",
    "data.group_near_duplicates",
    "trainer.device",
    "trainer.devices",
    "trainer.threads",
    "trainer.metric",  # This key only ranks runs.
}
# These keys get these values, since doubling them would not show. Other numbers are doubled.
CHANGES = {
    "data.train_size": 14, "data.unlabeled_size": 2, "data.max_length": 8,
    "model.ngram_buckets": 7, "model.ngram_width": 3, "model.lsa_width": 3,
    "model.d_ff": 6, "model.window": 4,
    "trainer.epochs": 1.5, "trainer.token_budget": 1, "trainer.clip_norm": 1e-3,
    "trainer.warmup": 0.6, "trainer.patience": 1, "trainer.precision": "bf16",
    "trainer.checkpoint_minutes": 0, "trainer.log_every": 1,
    "steps.topics.width": 3, "steps.topics.ngrams": 9, "steps.pretrain.token_budget": 4000,
    "seed": 1,
    "trainer.crop": 9, "model.gate": True, "steps.topics.rounds": 2,
    "steps.student.token_budget": 700, "model.pair_window": 2,
    "tokenizer.min_frequency": 40,
    "tokenizer.vocab_size": 60, "data.folds": 2, "steps.calibration_rows": 0,
    "model.options": {"k": 1}, "trainer.frozen": 0,
    "model.context": 6, "model.reach": 2, "trainer.minutes": 1e-5,
    "model.kv_heads": 1, "trainer.max_steps": 1, "trainer.betas": [0.5, 0.6],
    "data.class_order": ["positive", "negative"],
}  # fmt: skip

# A recipe must refuse the changes that these patterns match, and no others.
LANGUAGE_MODELS = "gpt", "mlm", "denoise"
REFUSED_BY_LANGUAGE_MODELS = [
    "data.folds", "data.keep_padding", "data.truncation", "steps.*",
    "model.causal", "model.context", "model.kind", "model.reach",
    "trainer.adversarial", "trainer.class_weights", "trainer.crop", "trainer.embedding_lr",
    "trainer.label_smoothing", "trainer.snippets", "trainer.test_every_epoch",
]  # fmt: skip
FIXED_BY_A_PARENT = ["model.*", "tokenizer.*", "data.normalise", "data.strip_breaks"]
# These keys only change how a model trains, so they may differ from those of its parent.
FREE_OF_A_PARENT = [
    "model.*dropout", "model.attention", "model.context", "model.gradient_checkpointing",
    "model.options",
]  # fmt: skip

LABELS = "negative", "negative", "positive"


def write_rows():
    """Write randomly labelled texts that are long enough to be truncated and cropped."""
    words = " ".join(load_demo(0).train.texts).replace(",", "").split()
    texts = [" ".join([*words[60 * n :][: 10 + n % 3 * 50], "<br /> end"]) for n in range(32)]
    rows = [f"{text},{LABELS[n * 7 // 3 % 3]}" for n, text in enumerate(texts[:24])]
    old = [f"{' '.join(text.split()[::-1])},{LABELS[n % 3]}" for n, text in enumerate(texts[:24])]
    Path("old.csv").write_text("\n".join(["text,label", *old]))
    Path("train.csv").write_text("\n".join(["text,label", *rows]))
    Path("more.csv").write_text("\n".join(["text", *texts[24:]]))


def other_value(key, value, rules):
    if key in CHANGES and CHANGES[key] != value:
        return CHANGES[key]
    if isinstance(value, bool):
        return not value
    if key == "model.kind":
        return "transformer" if value == "nbsvm" else "nbsvm"
    if key == "task":
        return "masked_lm" if value == "classification" else "classification"
    return (
        next(c for c in rules["choices"] if c != value)
        if "choices" in rules
        else 2 * (value or 0.15)
    )


def must_refuse(recipe, config, key):
    """Return whether the recipe, whose settings are `config`, must refuse a change to the key."""
    refused, free = ["model.student", "init_weights", "task"], []
    if config.init_from:
        refused, free = [*FIXED_BY_A_PARENT, "task"], FREE_OF_A_PARENT
        if recipe != "update":  # The parent is no classifier, so it fixes no pooling or head.
            free = [*free, "model.pooling", "model.head"]
    elif recipe in LANGUAGE_MODELS:
        refused, free = [*refused, *REFUSED_BY_LANGUAGE_MODELS], ["task"]
    elif config.model.positions == "relative":
        refused += ["model.causal", "model.reach"]
    if recipe == "gpt":
        refused += ["trainer.token_masking"]
    if recipe == "best":  # It has a student already, which can be turned off.
        free = ["model.student"]
    return any(fnmatch(key, one) for one in refused) and not any(fnmatch(key, one) for one in free)


def names_key(message, key):
    """Return whether the message names this very key, and not a longer one."""
    return re.search(rf"(?<![\w.]){re.escape(key)}(?!\.?\w)", message)


@pytest.fixture
def observe(monkeypatch):
    """Return a function that trains a config and returns all that a setting could change.

    That is the model, its metrics, and how often the run saves, logs and calls a layer.
    """
    calls, numbers = Counter(), count()
    monkeypatch.setattr(callbacks.Checkpointing, "save", lambda *_: calls.update(["save"]))
    monkeypatch.setattr(callbacks.Monitoring, "_report", lambda *_: calls.update(["log"]))
    monkeypatch.setattr(callbacks, "SummaryWriter", lambda *_, **__: None)
    monkeypatch.setattr(outcome, "log_hparams", lambda *_: None)
    monkeypatch.setattr("sentilab.recipes.stages.linear_member.is_lsa_worthwhile", lambda *_: True)
    monkeypatch.setattr(
        "sentilab.recipes.stages.linear_member._suits_self_training", lambda _: True
    )
    monkeypatch.setattr("sentilab.recipes.stages.budget.TUNING_STEPS", 1)
    # Random labels would never count as learned.
    monkeypatch.setattr("sentilab.recipes.stages.supervised.LEARNED_PROBABILITY", 1e-9)
    monkeypatch.setattr("os.fsync", lambda _: None)

    idle = set()

    def run(config, worsening=False):
        calls.clear()
        folder = RunFolder(Path(str(next(numbers))))
        scores = ({"val_loss": n, "val_accuracy": 1 / n} for n in count(1))
        counting = register_module_forward_hook(lambda *_: calls.update(["layer"]))
        with counting, monkeypatch.context() as patch:
            if worsening:
                patch.setattr(Validation, "__call__", lambda *_: next(scores))
            result = experiment.run(Job(config, folder=folder.path))
        stored = [
            (folder.model / name).read_bytes() for name in ("model.safetensors", "tokenizer.json")
        ]
        description = json.loads((folder.model / "config.json").read_text())
        stored += [description.get("decision_weights"), description.get("class_order")]
        stored.append(sorted(file.name for file in folder.checkpoints.glob("epoch-*")))
        idle.clear()
        idle.update(key for key, value in result.resolved.items() if value is None)
        return stored, result.history, result.n_test, result.test_loss, dict(calls)

    run.idle = idle  # The last run found no use for these keys, and would warn of them.
    return run


@pytest.mark.parametrize("recipe", group_options("recipe"))
@pytest.mark.slow
def test_every_key_has_an_effect_or_is_refused_or_named_as_unused(cli, observe, recipe):
    write_rows()
    words, parent = [*SMALL, f"recipe={recipe}", *OWN.get(recipe, []), *NARROW], None
    if earlier := {"finetune": "mlm", "update": "fast"}.get(recipe):
        cli(
            "train",
            *SMALL,
            *NARROW,
            f"recipe={earlier}",
            "data.path=old.csv",
            "trainer.epochs=1",
            "hydra.run.dir=parent",
        ).ok()
        words, parent = [*words, "init_from=parent"], RunFolder(Path("parent")).read_result().config
    if recipe in ("pretrained", "encoder"):
        publish("bert", max_position_embeddings=104, num_hidden_layers=1)
        words = [*SMALL[1:], f"recipe={recipe}", "init_from=bert"]
        words += ["trainer.embedding_lr=0.01"]
        words += ["trainer.token_budget=2400"]
    config = plan(words).jobs[0].config
    if recipe in ("pretrained", "encoder"):
        parent = replace(config, task="encoder")
    usual, splits, ignored, unused = observe(config), load_splits(config.data), [], {}
    idle = set(observe.idle)
    for key, value, rules in settings(config):
        if key in ELSEWHERE:
            continue
        changed = with_values(config, {key: other_value(key, value, rules)})
        try:
            check(inherit_settings(changed, parent, "parent", {key}) if parent else changed)
        except UserError as refusal:
            assert must_refuse(recipe, config, key), f"{key} was refused: {refusal}"
            assert names_key(str(refusal), key), f"The refusal does not name {key}: {refusal}"
            continue
        assert not must_refuse(recipe, config, key), f"{key} was not refused."
        if all(key in unused_settings(one, splits) for one in (config, changed)):
            unused[key] = flatten(changed)[key]
        # These keys act only after an epoch that is worse than an earlier one.
        elif key in ("trainer.keep", "trainer.patience"):
            long = with_values(config, {"trainer.epochs": 3})
            other = with_values(long, {key: flatten(changed)[key]})
            if observe(long, worsening=True) == observe(other, worsening=True):
                ignored.append(key)
        elif key in idle:
            unused[key] = flatten(changed)[key]
        elif observe(changed) == usual and key not in observe.idle:
            ignored.append(key)
    assert not ignored, " ".join(ignored)
    # data.unlabeled is changed by itself, since it can give other unused keys an effect.
    switch = {key: unused.pop(key) for key in ["data.unlabeled"] if key in unused}
    for changes in (unused, switch):
        # The keys that are reported as unused must really change nothing.
        assert observe(with_values(config, changes)) == usual


def test_a_typed_key_without_effect_is_named_and_a_sweep_over_it_is_refused(cli):
    settings = "experiment=demo", "data.train_size=40", "recipe=nbsvm"
    cli("train", "-m", *settings, "trainer.lr=1e-4,1e-2").refused("trainer.lr would repeat one run")
    assert not Path("outputs").exists()
    notices = cli("train", *settings, "trainer.lr=1e-4", "data.sheet=a").ok().err
    assert re.findall(r"warning: (\S+) has no effect", notices) == ["data.sheet", "trainer.lr"]
    notices = cli("train", *settings, "recipe=linear", "steps.topics.ngrams=9").ok().err
    assert "steps.topics.ngrams had no effect on this data" in notices
