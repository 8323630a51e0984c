"""One run: config -> data -> tokens -> model -> training -> result."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import torch

from sentilab import metrics
from sentilab.config import Config, flatten
from sentilab.data import imdb
from sentilab.data.batches import Examples
from sentilab.data.splits import Splits, load_splits
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import TextEncoder, TokenRows
from sentilab.data.vocabulary import TRAINED, build_encoder, load_pretrained, warn_if_unknown
from sentilab.devices import choose_device, keep_freed_memory, using_threads
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.inference.scoring import compute_logits
from sentilab.runs.folder import RunFolder
from sentilab.runs.predictions import StoredPredictions
from sentilab.runs.result import Result
from sentilab.runs.saved_model import ModelSpec, save_model
from sentilab.training.board import log_hparams
from sentilab.training.budget import sized_for
from sentilab.training.interrupts import raising_interrupts
from sentilab.training.recipe import train_classifier
from sentilab.training.workbench import Workbench

log = logging.getLogger(__name__)
LIBRARIES = ("sentilab", "torch", "numpy", "tokenizers", "scikit-learn", "hydra-core")


def run_experiment(request: Result, run: RunFolder) -> Result:
    """Start `request.config` in the folder, or go on with it, or find it already done."""
    with run.locked(), raising_interrupts():
        result = run.earlier_result(request.config) or request
        if result.status == "finished":
            log.info("%s has already finished.", run)
            return result
        result.config = request.config
        # Rounding depends on the number of threads, so a resumed run keeps its own.
        result.threads = result.threads or result.config.trainer.threads or torch.get_num_threads()
        with _recording(result, run), using_threads(result.threads):
            _train_and_test(result, run)
    return result


def _train_and_test(result: Result, run: RunFolder) -> None:
    config = result.config
    device = choose_device(config.trainer.device)
    keep_freed_memory()
    splits = load_splits(config.data)
    _describe(result, splits, device)
    result.write(run.result)

    encoder = build_encoder(config, splits.train.texts + splits.unlabeled)
    warn_if_unknown(encoder, splits.train.texts)
    train, val, test = (
        Examples(_tokens(encoder, rows.texts), rows.targets)
        for rows in (splits.train, splits.val, splits.test)
    )
    unlabeled = _tokens(encoder, splits.unlabeled)
    architecture = sized_for(config.model, train.tokens + unlabeled, len(splits.labels))
    spec = ModelSpec(architecture, encoder, splits.labels, splits.name)
    bench = Workbench(config, run, spec, device, train, val, unlabeled)
    if config.trainer.test_every_epoch:
        known = np.flatnonzero(test.targets < len(splits.labels))
        bench.displayed = Examples([test.tokens[row] for row in known], test.targets[known])
    model = train_classifier(bench)

    result.history = bench.history
    result.parameters = sum(parameter.numel() for parameter in model.parameters())
    result.train_loss = list(bench.history.values())[-1][-1]["train_loss"]  # last step, last epoch
    if val:
        logits = compute_logits(model, val.tokens)
        result.val_accuracy = metrics.accuracy(logits, val.targets)
        spec.temperature = metrics.fit_temperature(logits, val.targets)
    if not np.isfinite(compute_logits(model, train.tokens[:16])).all():
        raise UserError("The last update broke the model. Start again with a lower trainer.lr.")
    save_model(run.model, spec, model)
    _test(result, run, Predictor(spec, model), test)


def check_ready(config: Config) -> None:
    """Raise what would stop this config before its first step."""
    choose_device(config.trainer.device)
    load_splits(config.data)
    if config.tokenizer.name != TRAINED:
        load_pretrained(config.tokenizer.name)


def _tokens(encoder: TextEncoder, texts: list[str]) -> TokenRows:
    return [encoder.fit(ids) for ids in cached_tokens(encoder, texts)]


def _describe(result: Result, splits: Splits, device: torch.device) -> None:
    fingerprints = splits.fingerprints()
    if result.fingerprints and result.fingerprints != fingerprints:
        raise UserError("The data has changed since this run began. Restore it, or start anew.")
    result.fingerprints, result.data, result.labels = fingerprints, splits.name, splits.labels
    counts = len(splits.train), len(splits.val), len(splits.test), len(splits.unlabeled)
    result.n_train, result.n_val, result.n_test, result.n_unlabeled = counts
    result.unseen_labels, result.n_shared_texts = splits.unseen_labels, splits.shared_texts
    result.device = device.type
    result.versions = {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
    log.info("%s: %d train, %d validation, %d test, %d unlabeled rows.", splits.name, *counts)
    for note in splits.notes:
        log.info("%s", note)


def _test(result: Result, run: RunFolder, predictor: Predictor, test: Examples) -> None:
    probabilities = predictor.probabilities(test.tokens, "test")
    StoredPredictions(probabilities.astype("float32"), test.targets).write(run.predictions)
    probabilities = metrics.widen(probabilities, len(result.labels + result.unseen_labels))
    result.test_accuracy = metrics.accuracy(probabilities, test.targets)
    result.test_interval = list(metrics.wilson_interval(result.test_accuracy, len(test)))
    result.test_macro_f1 = metrics.macro_f1(metrics.confusion_matrix(probabilities, test.targets))
    result.test_calibration_error = metrics.calibration_error(probabilities, test.targets)
    if result.data == imdb.NAME:
        result.sentences = [asdict(answer) for answer in predictor.predict(imdb.TUTORIAL_SENTENCES)]
    names = ("train_loss", "val_accuracy", "test_accuracy", "test_macro_f1")
    figures = {name: getattr(result, name) for name in names if getattr(result, name) is not None}
    log_hparams(run.tensorboard, result.choices | flatten(result.config), figures)
    log.info("Test accuracy: %.2f%%.", 100 * result.test_accuracy)


@contextmanager
def _recording(result: Result, run: RunFolder) -> Iterator[None]:
    """Keep train.log, and leave the truth in result.json however the block ends."""
    started = time.monotonic()
    result.status, result.error = "running", None
    result.write(run.result)
    with run.logging():
        log.info("Run folder: %s", run)
        try:
            yield
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            result.status = "interrupted" if interrupted else "failed"
            result.error = None if interrupted else str(error)
            result.seconds += time.monotonic() - started
            with suppress(OSError):  # the disk may be what failed
                result.write(run.result)
            raise
    result.status, result.finished_at = "finished", datetime.now(UTC).isoformat()
    result.seconds += time.monotonic() - started
    result.write(run.result)
