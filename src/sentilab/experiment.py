"""One run: load, fit, test, save. Every process of a run comes through here; the leader writes."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from typing import Any, cast

import numpy as np

from sentilab.config import Config, flatten, unused_settings, with_values
from sentilab.config.unused import idle_with
from sentilab.cross_validation import cross_validated
from sentilab.data import demo, imdb
from sentilab.data.corpus import Rows
from sentilab.data.labels import are_sentiments
from sentilab.data.seen import NOTHING_SEEN, Role, SeenTexts, about_seen_rows
from sentilab.data.splits import Splits, TrainingData, load_splits
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.vocabulary import warn_if_unknown
from sentilab.errors import UserError
from sentilab.metrics import softmax
from sentilab.model.own_blocks import source_hashes
from sentilab.parallel import collectives
from sentilab.recipes.steps.budget import sized_for
from sentilab.recipes.steps.context import RunContext, once
from sentilab.recipes.steps.parent import Parent, with_parents_classes
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import INCOMPLETE, require_same_data, seen_by_ancestors, seen_in_fit
from sentilab.runs.mistakes import KeptMistakes
from sentilab.runs.own_code import warn_if_changed
from sentilab.runs.result import Result, typed_keys
from sentilab.runs.saved_model import save_model
from sentilab.runs.seen_file import seen_as_bytes
from sentilab.runs.spec import ModelSpec
from sentilab.runs.stored_warnings import collecting_warnings
from sentilab.tasks import Fitted, Task, get_task
from sentilab.training.board import log_hparams
from sentilab.training.callbacks import Callback
from sentilab.utils.devices import choose_device
from sentilab.utils.files import write_atomically
from sentilab.utils.text import printable

log = logging.getLogger(__name__)
LIBRARIES = ("sentilab", "torch", "numpy", "tokenizers", "scikit-learn", "hydra-core")
HPARAM_METRICS = ["train_loss", "val_accuracy", "test_accuracy", "test_macro_f1"]
HPARAM_METRICS += ["val_macro_f1", "val_loss", "test_loss", "test_perplexity"]


def run(
    request: Result,
    folder: RunFolder,
    splits: Splits | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """The request, with all that the run has measured. `splits` saves reading the data again."""
    config, task = request.config, get_task(request.config.task)
    inherited = collectives.broadcast(lambda: seen_by_ancestors(config, folder))
    avoided = inherited if request.avoids_seen_rows else NOTHING_SEEN
    splits = splits or load_splits(config.data, task.labelled, avoided)
    require_same_data(request, folder, splits)

    with collecting_warnings() as warnings:
        splits = with_parents_classes(config, folder, splits) if config.init_from else splits
        result = described(request, splits, task)
        if collectives.is_leader():
            if config.init_from:
                write_atomically(folder.inherited_texts, seen_as_bytes(inherited))
            result.write(folder.result)

        if request.is_trial:
            splits = replace(splits, test=Rows.without_labels([]))
        callbacks = [*task.displays(config, splits), *callbacks]
        fitted = fit(config, splits.without_test(), folder, callbacks)
        test = task.examples(fitted.spec.tokenizer, splits.test)
        result = replace(result, **fitted.metrics, **(task.test(fitted, test) if test else {}))
        if not collectives.is_leader():
            return result
        if fitted.val_predictions:
            fitted.val_predictions.write(folder.val_predictions)
        if test and task.labelled:
            KeptMistakes.of(folder.read_predictions(), splits.test.texts).write(folder.mistakes)
        seen = cast(SeenTexts, fitted.spec.seen)
        result = _with_seen_rows(result, folder, seen.unfit_for_test(splits.test.texts))
        _warn_of_idle_settings(result)

    # A descendant holds the same rows out again, and so can learn from its new ones.
    seen = seen.adding(splits.held_out, Role.TESTED)
    save_model(folder.model, replace(fitted.spec, seen=seen), fitted.model)
    show_in_tensorboard(result, folder)
    return replace(result, warnings=warnings)


def fit(
    config: Config, data: TrainingData, folder: RunFolder, callbacks: Sequence[Callback] = ()
) -> Fitted:
    """A trained and calibrated model. No test row comes in here."""
    if config.data.folds:
        return cross_validated(fit, config, data, folder, callbacks)
    task, device = get_task(config.task), choose_device(config.trainer.device)
    parent = Parent.of(config, folder) if config.init_from else None
    chosen = _choose_tokenizer(config, data, folder) if config.tokenizer.auto and not parent else {}
    texts, settled = data.train.texts + data.unlabeled, with_values(config, chosen)
    tokenizer = parent.tokenizer(config) if parent else task.tokenizer(settled, texts)
    warn_if_unknown(tokenizer, data.train.texts)
    train, val, unlabeled = task.training_examples(tokenizer, data)

    architecture = sized_for(config.model, train.tokens + unlabeled, len(data.labels))
    architecture = parent.architecture(architecture, len(data.labels)) if parent else architecture
    labels = data.labels if task.labelled else []
    seen = _seen_once_fitted(config, data, folder)
    spec = ModelSpec(architecture, tokenizer, labels, data.name, task=config.task, seen=seen)
    spec.source_hashes = source_hashes(architecture)
    context = RunContext(
        config, folder, spec, device, task, train, val, unlabeled, parent, callbacks
    )
    if parent and parent.origin:
        context.resolved["init_from"] = parent.origin
        megabytes = sum(tensor.nbytes for tensor in parent.weights.values()) / 1e6
        log.info("Starting from %s: %.0f MB, pretrained on outside text.", parent.origin, megabytes)
    for caution in task.cautions(context, data):
        log.warning("%s", caution)
    if architecture.ngram_buckets:
        context.resolve("model", architecture, "ngram_buckets", "ngram_width")
    if architecture.has_ngram_svm:
        context.resolve("model", architecture, "pair_window")
    if architecture.kind == "wide_and_deep":
        context.resolve("model", architecture, "gate", "window")
    recipe = import_module(f"sentilab.recipes.{config.steps.pipeline or task.pipeline(config)}")
    model = recipe.train(context)

    temperature, scores = context.calibration or (1.0, {})
    if val and not context.calibration:
        temperature, scores = task.calibrate(context, model)
    scores |= {
        "history": context.history,
        "resolved": chosen | context.resolved,
        "train_loss": list(context.history.values())[-1][-1].get("train_loss"),  # the last epoch's
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    fitted = Fitted(replace(spec, temperature=temperature), model, scores, context)
    if context.val_logits is None:
        return fitted
    return fitted.validated(softmax(context.val_logits / temperature), val.targets)


def _seen_once_fitted(config: Config, data: TrainingData, folder: RunFolder) -> SeenTexts:
    inherited = collectives.broadcast(lambda: seen_by_ancestors(config, folder))
    seen = seen_in_fit(config, data, inherited)
    if not seen.complete:
        log.warning("%s", INCOMPLETE)
    trained = set(data.train.texts)
    leaked = np.array([text in trained for text in data.val.texts], dtype=bool)
    if config.init_weights:
        leaked |= inherited.roles_of(data.val.texts) == Role.TRAINED
    if count := int(leaked.sum()):
        log.warning("%s", about_seen_rows(count, f"{len(leaked):,} validation texts"))
    return seen


def _with_seen_rows(result: Result, folder: RunFolder, seen: np.ndarray) -> Result:
    """`seen` marks the test rows that have had a say in the model."""
    count, accuracy = int(seen.sum()), None
    if 0 < count < len(seen) and result.test_accuracy is not None:
        accuracy = float(folder.read_predictions().are_right()[~seen].mean())
    if count:
        log.warning("%s", about_seen_rows(count, f"{len(seen):,} test texts", accuracy))
    return replace(result, n_seen_test=count, unseen_test_accuracy=accuracy)


def _warn_of_idle_settings(result: Result) -> None:
    for key in sorted(typed_keys(result.overrides) & result.resolved.keys()):
        if result.resolved[key] is None and flatten(result.config).get(key):
            remedy = " It has with model.gate=false." if key in idle_with(gate=True) else ""
            log.warning("%s had no effect on this data.%s", key, remedy)


def _choose_tokenizer(config: Config, data: TrainingData, folder: RunFolder) -> dict[str, Any]:
    """The choice is stored, since a resumed run may find that the hub now answers."""
    own = once(folder, "tokenizer", lambda: vars(choose_tokenizer(config.tokenizer, data.train)))
    return {f"tokenizer.{key}": value for key, value in own.items() if key != "auto"}


def described(result: Result, splits: Splits, task: Task) -> Result:
    fingerprints = splits.fingerprints()
    if any(theirs != fingerprints for theirs in collectives.all_gather(fingerprints)):
        raise UserError("The machines of this run hold different data under the same path.")
    counts = len(splits.train), len(splits.val), len(splits.test), len(splits.unlabeled)
    train, val, test, unlabeled = counts
    log.info("%s: %d train, %d validation, %d test, %d unlabeled rows.", splits.name, *counts)
    for note in splits.notes:
        log.info("%s", note)
    for caution in splits.cautions:
        log.warning("%s", caution)
    for key, reason in unused_with(result.config, splits).items():
        if key in typed_keys(result.overrides):
            log.warning("%s has no effect on this run: %s.", key, reason)
    warn_if_changed(result.source_hashes, result.config.model)
    return replace(
        result,
        source_hashes=result.source_hashes or source_hashes(result.config.model),
        data=splits.name,
        fingerprints=fingerprints,
        labels=splits.labels if task.labelled else [],
        unseen_labels=splits.unseen_labels if task.labelled else [],
        example=_own_example(splits) if task.labelled else None,
        n_train=train,
        n_val=val,
        n_test=0 if result.is_trial else test,
        n_unlabeled=unlabeled,
        n_shared_texts=splits.shared_texts,
        device=choose_device(result.config.trainer.device).type,
        versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    )


def show_in_tensorboard(result: Result, folder: RunFolder) -> None:
    known = {name: value for name in HPARAM_METRICS if (value := getattr(result, name)) is not None}
    log_hparams(folder.tensorboard, result.choices | result.settings | result.resolved, known)


def unused_with(config: Config, splits: Splits) -> dict[str, str]:
    others = config.data.paths().keys() - {"path"}
    own_files = bool(others) or splits.name not in (imdb.NAME, demo.NAME)
    return unused_settings(config, own_files, bool(splits.unlabeled))


def _own_example(splits: Splits) -> str | None:
    """A short text to show the model on. None where an English film review would suit it."""
    sample = splits.train.texts[:: max(1, len(splits.train) // 1000)]
    openings = "".join(text[:200] for text in sample)
    if are_sentiments(splits.labels) and len(openings.encode()) < 1.02 * len(openings):  # ASCII
        return None
    return printable(min(sample, key=lambda text: abs(len(text) - 50)), 120).strip()
