"""This module converts stored files from any released format to the current one.

No other module knows that older formats existed. Each function in MIGRATIONS changes a stored
dictionary in place, and is also given the version that the file had.

To change a format, raise its number in VERSIONS, add a function to MIGRATIONS, and store a sample
of the old format in tests/samples/.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sentilab.config import ModelConfig
from sentilab.data.labels import are_sentiments
from sentilab.data.seen import NOTHING_SEEN
from sentilab.metrics import likeliest
from sentilab.utils.files import CHECKPOINT_VERSION, readable_version

Stored = dict[str, Any]
VERSIONS = {
    "result": 7,
    "model": 7,
    "checkpoint": CHECKPOINT_VERSION,
    "export": 5,
    "search": 3,
    "sweep": 4,
    "answers": 3,
    "mistakes": 1,
    "seen": 3,
    "pseudo_labels": 1,
}
# A run with a gate trained the same way with and without these retired settings.
UNUSED_BY_A_GATE = {
    "model.subwords",
    "steps.word_vectors",
    "steps.polarity",
    "steps.soft_labels",
    "trainer.raise_embedding_lr",
    "trainer.adversarial",
    "trainer.crop",
}
REMOVED_KEYS = [
    *("model.subwords", "model.subword_dropout"),
    *("trainer.masking_multiple", "trainer.raise_embedding_lr"),
    *("steps.pretrain.raise_embedding_lr", "steps.student.raise_embedding_lr"),
    *("steps.word_vectors", "steps.polarity", "steps.soft_labels", "steps.neural_teacher"),
    "steps.pipeline",
]
SEEN_ROWS_WARNING = (
    "This run is from a release that could hold out rows that an ancestor had trained on, "
    "which may flatter its score."
)


def migrate(kind: str, stored: Stored, path: Path) -> Stored:
    """Return stored content in the current format, without its `format_version`.

    `kind` is a key of VERSIONS. `path` names the file in the error for a version that is too new.
    """
    version = readable_version(stored, VERSIONS[kind], path)
    stored = {key: value for key, value in stored.items() if key != "format_version"}
    for next_version, migration in MIGRATIONS.get(kind, {}).items():
        if version < next_version:
            migration(stored, version)
    return stored


def _result_to_v5(result: Stored, version: int) -> None:
    """Migrate a result to version 5, and move its removed settings to `retired_settings`.

    The oldest releases ignored some config values. Those values are replaced by the ones that the
    run really trained with.
    """
    config = result["config"]
    if version < 3:  # Those releases trained with these values, whatever their configs say.
        config["steps"]["pretrain"]["token_masking"] = 0.15
        config["trainer"]["masking_multiple"] = 64
        config["init_labels"] = False
    if version < 4 and result["status"] == "finished":
        result["warnings"] = []
        if shared := result["n_shared_texts"]:
            result["warnings"].append(f"Texts in both the training and the test rows: {shared:,}.")
        if config.get("init_from") and config["init_weights"]:
            result["warnings"].append(SEEN_ROWS_WARNING)
    result["avoids_seen_rows"] = result.pop("began_as", version) >= 4

    idle = {key for key, value in result.get("resolved", {}).items() if value is None}
    in_use = _retired_settings(config, result["n_train"] + result["n_unlabeled"])
    result["retired_settings"] = {key: in_use[key] for key in in_use if key not in idle}
    _retire_config_keys(config)


def _retire_config_keys(config: Stored) -> None:
    """Drop an old config's removed keys, and turn off the features that came later."""
    _remove_keys(config)
    config["data"] |= {"group_near_duplicates": False, "min_class_test_size": 0}
    config["init_rows"] = False


def _retired_settings(config: Stored, rows: int) -> Stored:
    """Return the removed settings that had an effect on an old run, with their values.

    `rows` is the number of the run's training rows and unlabeled rows.
    """

    def value(key: str) -> Any:
        section, name = _section_of(config, key)
        return section.get(name)

    kind = value("model.kind")
    has_transformer = kind in ("transformer", "wide_and_deep")
    hides_tokens = value("task") == "masked_lm" or value("steps.pretrain.token_budget")
    # In a stage of under 1,200 steps, an embedding learning rate below 0.1 was raised.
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
    for stage, is_taken in raises.items():
        low_rate = 0 < (value(f"{stage}.embedding_lr") or 0) < 0.1
        mattered[f"{stage}.raise_embedding_lr"] = is_taken and low_rate
    retired = {key: value(key) for key in mattered if mattered[key] and value(key)}
    # In those releases, adversarial training perturbed every text.
    if has_transformer and config["trainer"].get("adversarial", 0) != 0:
        retired["trainer.adversarial"] = value("trainer.adversarial")
    return retired


def retired_in_use(retired: Stored, model: ModelConfig, linear: Stored | None) -> Stored:
    """Return the retired settings that an unfinished run really trained with.

    A gate ignored some of them. The data may have decided whether there is a gate, so `linear`, the
    tensors of the linear stage's checkpoint, are trusted over the config.
    """
    has_gate = model.gate if linear is None else len(linear.get("fold_weights", [])) > 0
    return {key: retired[key] for key in retired if not (has_gate and key in UNUSED_BY_A_GATE)}


def _remove_keys(config: Stored) -> None:
    for key in REMOVED_KEYS:
        section, name = _section_of(config, key)
        section.pop(name, None)


def _section_of(config: Stored, key: str) -> tuple[Stored, str]:
    """Return the dictionary that holds a dotted key, and the last part of the key."""
    *sections, name = key.split(".")
    for section in sections:
        config = config.get(section, {})
    return config, name


def _add_ensemble_fields(description: Stored, weights: Stored) -> None:
    """Add the ensemble's fields to the description of a model from before ensembles.

    In those formats, the kind of model implied its members.
    """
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


def _rename_weights(weights: Stored, description: Stored) -> Stored:
    """Return old weights under the names that the ensemble's members give them.

    `description` must have been migrated already.
    """
    from sentilab.ensemble.subwords import fold_subwords

    members, renamed = list(description["members"]), {}
    for name, tensor in fold_subwords(weights).items():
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


def _model_to_v5(model: Stored, version: int) -> None:
    """Turn an old model's description and weights into those of an ensemble.

    `model` is the content of config.json, with the tensors of model.safetensors under "weights".
    """
    _add_ensemble_fields(model, model["weights"])
    model["weights"] = _rename_weights(model["weights"], model)


def _checkpoint_to_v4(state: Stored, version: int) -> None:
    """Turn the model in an old checkpoint into an ensemble of the members that it holds."""
    if isinstance(tensors := state.get("tensors"), dict) and "val_margins" in tensors:
        # These margins may be empty, since only the decision rule for rare classes reads them.
        tensors["held_out_margins"] = tensors["val_margins"][:0]
    if "spec" not in state:
        return
    description = state["spec"]
    _add_ensemble_fields(description, state["model"])
    if state["step"] == "pretrain":
        description |= {"task": "encoder", "labels": [], "members": {}, "ood_penalty": False}
        description["model"]["ngram_buckets"] = 0
    elif state["step"] == "student" or (
        state["step"] != "parent" and "linear" in description["members"]
    ):
        # The checkpoint holds a Transformer that was trained alone.
        description |= {"members": {"transformer": [1.0, 1.0]}, "ood_penalty": False}
    state["model"] = _rename_weights(state["model"], description)
    if best := state.get("progress", {}).get("best_weights"):
        state["progress"]["best_weights"] = _rename_weights(best, description)


def _export_to_v3(export: Stored, version: int) -> None:
    """Turn an old export's description into that of an ensemble.

    `export` is the content of export.json. Version 1 had no such file, so there `export` is the
    graph's metadata.
    """
    # The graph truncates long texts itself, so the tokenizer needs no limit.
    if "model" not in export:
        text = {"max_length": 2**31, "truncation": "head", "keep_padding": False}
        export |= {"task": "classification", "trained_on": "", "temperature": 1.0, "text": text}
        export["model"] = {"kind": "transformer"}
    _add_ensemble_fields(export, {})


def _answers_to_v2(answers: Stored, version: int) -> None:
    """Add each row's predicted class, which was always the likeliest class."""
    answers["predicted"] = likeliest(answers["probabilities"])


def _answers_to_v3(answers: Stored, version: int) -> None:
    """Put each row in a group of its own."""
    answers["groups"] = np.arange(len(answers["targets"]))


def _seen_to_v2(seen: Stored, version: int) -> None:
    """Add empty near-duplicate sketches, so that only exact copies of the texts are recognised."""
    seen |= {"sketches": NOTHING_SEEN.sketches, "sketch_roles": NOTHING_SEEN.sketch_roles}


def _seen_to_v3(seen: Stored, version: int) -> None:
    """Count every text as labelled, since the record did not say which ones were."""
    seen["has_label"] = np.ones(len(seen["hashes"]), bool)


def _search_to_v2(search: Stored, version: int) -> None:
    _retire_config_keys(search["config"])


def _sweep_to_v2(sweep: Stored, version: int) -> None:
    for job in sweep["jobs"]:
        _retire_config_keys(job["config"])


def _update_attention(model: Stored, max_length: int) -> None:
    """Set `model.attention` to "fused" or "written" in a model config from before that key existed.

    Only a model without attention dropout or windows can get "fused". It does so if it is a GPT or
    has a published architecture, as it would from today's recipes. It also does so if it reads more
    than 1,024 tokens, since such a model never stored its whole matrix of attention scores.

    A user's custom mixer was not told its depth in those releases, so `depth_aware` is turned off.
    """
    if "." in model.get("mixer", "") and model["num_layers"] > 1:
        model["depth_aware"] = False
    could_fuse = model.get("attention_dropout") == 0 and model.get("window") == 0
    is_gpt_or_published = model.get("causal") or model.get("embedding_norm")
    is_fused = could_fuse and (is_gpt_or_published or max_length > 1024)
    model["attention"] = "fused" if is_fused else "written"


def _update_stored_config(stored: Stored, version: int) -> None:
    """Add `model.attention` and `data.rules_version` to the config in an old record."""
    config = stored["config"]
    _update_attention(config["model"], config["data"]["max_length"])
    config["data"]["rules_version"] = 1


def _result_to_v6(result: Stored, version: int) -> None:
    """Migrate a result's config, and replace its `example` field with `suits_film_reviews`.

    The `example` field held a training text to try the model on. It was None if an English film
    review could serve as that text instead.
    """
    _update_stored_config(result, version)
    is_english = result.pop("example", None) is None
    result["suits_film_reviews"] = is_english and are_sentiments(result.get("labels", []))


def _update_description(description: Stored, version: int) -> None:
    """Add `model.attention` to an old description, and preserve an old regressor's intervals."""
    _update_attention(description["model"], description["text"]["max_length"])
    # An old regressor's interval shrank for a prediction beyond the ends of its scale.
    if description.get("task") == "regression":
        description |= {"log_unit": 0.0, "keeps_radius": False}


def _checkpoint_to_v5(state: Stored, version: int) -> None:
    if "spec" in state:
        _update_description(state["spec"], version)


def _sweep_to_v3(sweep: Stored, version: int) -> None:
    for job in sweep["jobs"]:
        _update_stored_config(job, version)


def _result_to_v7(result: Stored, version: int) -> None:
    """Rename `is_trial`, and retire `trainer.crop` in an unfinished run that it no longer suits.

    A model that depends on the [CLS] token or on absolute positions may no longer be cropped. A
    retired setting keeps the run from being resumed.
    """
    result["skips_test"] = result.pop("is_trial", False)
    model, crop = result["config"]["model"], result["config"]["trainer"].get("crop")
    has_relative_positions = model["positions"] in ("relative", "rotary")
    is_safe = has_relative_positions and model["pooling"] in ("mean", "mean_max", "attention")
    if crop and not is_safe and result["status"] != "finished":
        result["retired_settings"]["trainer.crop"] = crop


def _add_class_order(description: Stored, version: int) -> None:
    description["class_order"] = []


def _checkpoint_to_v6(state: Stored, version: int) -> None:
    for holder in (state, state.get("finished", {})):
        if "spec" in holder:
            _add_class_order(holder["spec"], version)


def _sweep_to_v4(sweep: Stored, version: int) -> None:
    for job in sweep["jobs"]:
        job.pop("search", None)
        job["skips_test"] = job.pop("is_trial", False)


# Each function brings any earlier version of its kind of file up to the version that is its key.
MIGRATIONS: dict[str, dict[int, Callable[[Stored, int], None]]] = {
    "result": {5: _result_to_v5, 6: _result_to_v6, 7: _result_to_v7},
    "model": {5: _model_to_v5, 6: _update_description, 7: _add_class_order},
    "checkpoint": {4: _checkpoint_to_v4, 5: _checkpoint_to_v5, 6: _checkpoint_to_v6},
    "export": {3: _export_to_v3, 4: _update_description, 5: _add_class_order},
    "answers": {2: _answers_to_v2, 3: _answers_to_v3},
    "seen": {2: _seen_to_v2, 3: _seen_to_v3},
    "search": {2: _search_to_v2, 3: _update_stored_config},
    "sweep": {2: _sweep_to_v2, 3: _sweep_to_v3, 4: _sweep_to_v4},
}
