"""From any released format to today's. Nothing else knows that older versions existed.

To change a format, raise its number in VERSIONS, add a step here, and store a sample of the old
one in tests/samples/.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.data.labels import are_sentiments
from sentilab.data.seen import NOTHING_SEEN
from sentilab.metrics import likeliest
from sentilab.utils.stored_files import CHECKPOINT_VERSION, readable_version

Stored = dict[str, Any]
VERSIONS = {
    "result": 6,
    "model": 6,
    "checkpoint": CHECKPOINT_VERSION,
    "export": 4,
    "search": 3,
    "sweep": 3,
    "answers": 3,
    "mistakes": 1,
    "seen": 2,
}
# A run with a gate trained the same way with and without these retired settings.
UNUSED_BY_A_GATE = {
    "model.subwords",
    "steps.word_vectors",
    "steps.polarity",
    "steps.soft_labels",
    "trainer.raise_embedding_lr",
    "trainer.adversarial",
}
REMOVED_KEYS = [
    *("model.subwords", "model.subword_dropout"),
    *("trainer.masking_multiple", "trainer.raise_embedding_lr"),
    *("steps.pretrain.raise_embedding_lr", "steps.student.raise_embedding_lr"),
    *("steps.word_vectors", "steps.polarity", "steps.soft_labels", "steps.neural_teacher"),
    "steps.pipeline",
]
UNCOUNTED = (
    "This run is from a release that could hold out rows that an ancestor had trained on, "
    "which may flatter its score."
)


def migrate(kind: str, stored: Stored, path: Path) -> Stored:
    """What was read from `path`, as today's release would have written it, less its version."""
    version = readable_version(stored, VERSIONS[kind], path)
    stored = {key: value for key, value in stored.items() if key != "format_version"}
    for next_version, migration in MIGRATIONS.get(kind, {}).items():
        if version < next_version:
            migration(stored, version)
    return stored


def _result(result: Stored, version: int) -> None:
    config = result["config"]
    if version < 3:  # what those releases did, whatever their configs say or lack
        config["steps"]["pretrain"]["token_masking"] = 0.15
        config["trainer"]["masking_multiple"] = 64
        config["init_labels"] = False
    if version < 4 and result["status"] == "finished":
        result["warnings"] = []
        if shared := result["n_shared_texts"]:
            result["warnings"].append(f"Texts in both the training and the test rows: {shared:,}.")
        if config.get("init_from") and config["init_weights"]:
            result["warnings"].append(UNCOUNTED)
    result["avoids_seen_rows"] = result.pop("began_as", version) >= 4

    idle = {key for key, value in result.get("resolved", {}).items() if value is None}
    in_use = _retired_settings(config, result["n_train"] + result["n_unlabeled"])
    result["retired_settings"] = {key: in_use[key] for key in in_use if key not in idle}
    _config(config)


def _config(config: Stored) -> None:
    _remove_keys(config)
    config["data"] |= {"group_near_duplicates": False, "min_class_test_size": 0}
    config["init_rows"] = False


def _retired_settings(config: Stored, rows: int) -> Stored:
    """Those with which a run trained in a way that no release has any more."""

    def value(key: str) -> Any:
        section, name = _section_of(config, key)
        return section.get(name)

    kind = value("model.kind")
    has_transformer = kind in ("transformer", "wide_and_deep")
    hides_tokens = value("task") == "masked_lm" or value("steps.pretrain.token_budget")
    # In a step of under 1,200 updates, an embedding rate below 0.1 was raised.
    raises = {"steps.student": value("model.student") and rows < 1200 * 16}
    raises["steps.pretrain"] = value("steps.pretrain.token_budget")
    raises["trainer"] = kind == "transformer" and value("trainer.epochs") is None

    mattered = {
        "model.subwords": has_transformer,
        "steps.word_vectors": has_transformer,
        "steps.polarity": has_transformer,
        "steps.soft_labels": has_transformer,
        "steps.pipeline": True,
        "steps.topics.width": kind == "nbsvm",
        "trainer.masking_multiple": hides_tokens and value("trainer.masking_multiple") != 1,
    }
    for step, is_taken in raises.items():
        low_rate = 0 < (value(f"{step}.embedding_lr") or 0) < 0.1
        mattered[f"{step}.raise_embedding_lr"] = is_taken and low_rate
    retired = {key: value(key) for key in mattered if mattered[key] and value(key)}
    if has_transformer and config["trainer"].get("adversarial", 0) != 0:  # it moved every text
        retired["trainer.adversarial"] = value("trainer.adversarial")
    return retired


def _remove_keys(config: Stored) -> None:
    for key in REMOVED_KEYS:
        section, name = _section_of(config, key)
        section.pop(name, None)


def _section_of(config: Stored, key: str) -> tuple[Stored, str]:
    *sections, name = key.split(".")
    for section in sections:
        config = config.get(section, {})
    return config, name


def _description(description: Stored, weights: Stored) -> None:
    """Before ensembles, the kind of model implied its members."""
    _remove_keys(description)
    model, whole = description["model"], [1.0, 1.0]
    description["ood_penalty"] = "doubt.usual" in weights
    description |= {"decision_weights": [], "class_shares": []}
    if not description["labels"]:
        members = {}
    elif model.get("gate") and model.get("student"):
        members = {"gate": [1 - 1 / 2.4, 1.0], "student": [1 / 2.4, 0.0]}
    elif model.get("gate"):
        members = {"gate": whole}
    elif model["kind"] == "wide_and_deep":
        linear, transformer = weights["mixture"].tolist() if "mixture" in weights else whole
        members = {"linear": [linear, linear], "transformer": [transformer, transformer]}
    else:
        members = {model["kind"]: whole}
    description["members"] = members


def _weights(weights: Stored, description: Stored) -> Stored:
    """Under the names that the members of the migrated `description` give them."""
    members, renamed = list(description["members"]), {}
    for name, tensor in _with_subwords_folded(weights).items():
        name = re.sub(r"^(student\.)?importance\.", r"\1pooling.importance.", name)
        name = re.sub(r"^(wide\.)?(keys|weight)$", r"\1table.\2", name)
        name = re.sub(r"^wide\.", "linear.", name)
        part = name.partition(".")[0]
        if part == "doubt":
            if description["ood_penalty"]:
                renamed[name.replace("doubt", "penalty", 1)] = tensor
        elif part == "mixture" or (part == "linear" and members == ["transformer"]):
            continue
        elif len(members) < 2:
            renamed[name] = tensor
        elif part in ("linear", "student") and part in members:
            renamed[f"members.{name}"] = tensor
        else:
            renamed[f"members.{'gate' if 'gate' in members else 'transformer'}.{name}"] = tensor
    return renamed


def _with_subwords_folded(weights: Stored) -> Stored:
    """Tokens shared vectors for their character n-grams, which added to their own."""
    from torch.nn.functional import embedding_bag

    weights, prefix = dict(weights), "encoder.embedding."
    ngrams = weights.pop(f"{prefix}subwords.ngrams", None)  # [V, most], and -1 after the last
    table = weights.pop(f"{prefix}subwords.table.weight", None)
    if ngrams is not None and ngrams.numel():
        counts = (ngrams >= 0).sum(dim=1)
        sums = embedding_bag(ngrams[ngrams >= 0], table, counts.cumsum(0) - counts, mode="sum")
        tokens = f"{prefix}tokens.weight"
        weights[tokens] = weights[tokens] + sums * counts.clamp(min=1).rsqrt().unsqueeze(1)
    return weights


def _model(model: Stored, version: int) -> None:
    """config.json, with the tensors of model.safetensors under "weights"."""
    _description(model, model["weights"])
    model["weights"] = _weights(model["weights"], model)


def _checkpoint(state: Stored, version: int) -> None:
    if isinstance(made := state.get("tensors"), dict) and "val_margins" in made:
        made["held_out_margins"] = made["val_margins"][:0]  # only a decision rule reads them
    if "spec" not in state:
        return
    description = state["spec"]
    _description(description, state["model"])
    if state["step"] == "pretrain":
        description |= {"task": "encoder", "labels": [], "members": {}, "ood_penalty": False}
        description["model"]["ngram_buckets"] = 0
    elif state["step"] == "student" or (
        state["step"] != "parent" and "linear" in description["members"]
    ):  # a Transformer trained alone
        description |= {"members": {"transformer": [1.0, 1.0]}, "ood_penalty": False}
    state["model"] = _weights(state["model"], description)
    if best := state.get("progress", {}).get("best_weights"):
        state["progress"]["best_weights"] = _weights(best, description)


def _export(export: Stored, version: int) -> None:
    """export.json. Version 1 had none, so there it is the graph's own metadata."""
    if "model" not in export:  # the graph cuts long texts itself
        text = {"max_length": 2**31, "truncation": "head", "keep_padding": False}
        export |= {"task": "classification", "trained_on": "", "temperature": 1.0, "text": text}
        export["model"] = {"kind": "transformer"}
    _description(export, {})


def _answers(answers: Stored, version: int) -> None:
    answers["predicted"] = likeliest(answers["probabilities"])


def _answers_3(answers: Stored, version: int) -> None:
    answers["groups"] = np.arange(len(answers["targets"]))


def _seen(seen: Stored, version: int) -> None:
    """Without sketches, only exact copies of its texts are recognised."""
    seen |= {"sketches": NOTHING_SEEN.sketches, "sketch_roles": NOTHING_SEEN.sketch_roles}


def _search(search: Stored, version: int) -> None:
    _config(search["config"])


def _sweep(sweep: Stored, version: int) -> None:
    for job in sweep["jobs"]:
        _config(job["config"])


def _update_attention(model: Stored, max_length: int) -> None:
    """Give a model from before `model.attention` the kernel that its recipe names today.

    A model of very long texts also gets the fused kernel, since it never held their scores.
    A user's mixer was then never told its depth, so it stays unaware of that.
    """
    if "." in model.get("mixer", "") and model["num_layers"] > 1:
        model["depth_aware"] = False
    could_fuse = model.get("attention_dropout") == 0 and model.get("window") == 0
    is_gpt_or_published = model.get("causal") or model.get("embedding_norm")
    is_fused = could_fuse and (is_gpt_or_published or max_length > 1024)
    model["attention"] = "fused" if is_fused else "written"


def _stored_config_6(stored: Stored, version: int) -> None:
    config = stored["config"]
    _update_attention(config["model"], config["data"]["max_length"])
    config["data"]["rules_version"] = 1


def _result_6(result: Stored, version: int) -> None:
    """Earlier results quoted a training text, unless an English film review suited the model."""
    _stored_config_6(result, version)
    is_english = result.pop("example", None) is None
    result["suits_film_reviews"] = is_english and are_sentiments(result.get("labels", []))


def _model_6(description: Stored, version: int) -> None:
    _update_attention(description["model"], description["text"]["max_length"])
    if description.get("task") == "regression":  # Its interval shrank beyond the ends of its scale.
        description |= {"log_unit": 0.0, "keeps_radius": False}


def _checkpoint_5(state: Stored, version: int) -> None:
    if "spec" in state:
        _model_6(state["spec"], version)


def _sweep_3(sweep: Stored, version: int) -> None:
    for job in sweep["jobs"]:
        _stored_config_6(job, version)


# For each kind of file, each function brings any earlier version up to the version beside it.
MIGRATIONS: dict[str, dict[int, Callable[[Stored, int], None]]] = {
    "result": {5: _result, 6: _result_6},
    "model": {5: _model, 6: _model_6},
    "checkpoint": {4: _checkpoint, 5: _checkpoint_5},
    "export": {3: _export, 4: _model_6},
    "answers": {2: _answers, 3: _answers_3},
    "seen": {2: _seen},
    "search": {2: _search, 3: _stored_config_6},
    "sweep": {2: _sweep, 3: _sweep_3},
}
