"""One run: config -> data -> tokens -> model -> training -> result."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sentilab import scorecard
from sentilab.config import Config
from sentilab.data.batches import Examples
from sentilab.data.splits import Splits, load_splits
from sentilab.data.token_cache import cached_tokens
from sentilab.data.tokens import TextTokenizer, TokenRows
from sentilab.data.vocabulary import TRAINED, build_tokenizer, load_pretrained, warn_if_unknown
from sentilab.errors import UserError
from sentilab.launch.workers import check_parallel, process_count, threads_for_each, with_workers
from sentilab.parallel import collectives
from sentilab.recipes.budget import sized_for
from sentilab.recipes.context import Workbench
from sentilab.recipes.distillation import train_classifier
from sentilab.recipes.language_model import train_language_model
from sentilab.recipes.parent import Parent
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.runs.saved_model import ModelSpec, load_model, save_model
from sentilab.training.interrupts import raising_interrupts
from sentilab.utils.devices import choose_device, keep_freed_memory, using_threads

log = logging.getLogger(__name__)
LIBRARIES = ("sentilab", "torch", "numpy", "tokenizers", "scikit-learn", "hydra-core")


def run_experiment(request: Result, run: RunFolder) -> Result:
    """Start `request.config` in the folder, or go on with it, or find it already done."""
    with run.locked(), raising_interrupts():
        result = run.earlier_result(request.config) or request
        if result.status == "finished":
            log.info("%s has already finished.", run)
            return result
        config = result.config = request.config
        check_parallel(config)
        processes = process_count(config)
        # Rounding depends on the number of threads, so a resumed run keeps its own.
        if not result.threads or processes != result.processes:
            result.threads = config.trainer.threads or threads_for_each(config)
        result.task, result.processes = config.task, processes
        with _recording(result, run), using_threads(result.threads), with_workers(result, run):
            train_and_test(result, run)
    return result


def train_and_test(result: Result, run: RunFolder) -> None:
    """Every process of a run comes through here. Only the leader writes."""
    config, classifying = result.config, result.task == "classification"
    device = choose_device(config.trainer.device)
    keep_freed_memory()
    splits = load_splits(config.data, need_labels=classifying)
    _describe(result, splits, device)
    if collectives.is_leader():
        result.write(run.result)

    parent = Parent.of(config, run, splits) if config.init_from else None
    texts = splits.train.texts + splits.unlabeled
    tokenizer = parent.tokenizer(config) if parent else build_tokenizer(config, texts)
    warn_if_unknown(tokenizer, splits.train.texts)
    if classifying:
        train, val, test = (
            Examples(_whole(tokenizer, rows.texts), rows.targets)
            for rows in (splits.train, splits.val, splits.test)
        )
        unlabeled = _whole(tokenizer, splits.unlabeled)
    else:
        train, val, test = (
            _in_pieces(tokenizer, part) for part in (texts, splits.val.texts, splits.test.texts)
        )
        unlabeled = []

    architecture = sized_for(config.model, train.tokens + unlabeled, len(splits.labels))
    architecture = parent.architecture(architecture) if parent else architecture
    spec = ModelSpec(architecture, tokenizer, result.labels, splits.name, task=config.task)
    bench = Workbench(config, run, spec, device, train, val, unlabeled, parent=parent)
    model = (_classifier if classifying else _language_model)(result, bench, test)

    result.history = bench.history
    result.parameters = sum(parameter.numel() for parameter in model.parameters())
    result.train_loss = list(bench.history.values())[-1][-1]["train_loss"]  # last step, last epoch
    if collectives.is_leader():
        save_model(run.model, spec, model)
        scorecard.show_in_tensorboard(result, bench)


def _classifier(result: Result, bench: Workbench, test: Examples) -> nn.Module:
    if bench.config.trainer.test_every_epoch:
        known = np.flatnonzero(test.targets < len(result.labels))
        bench.displayed = Examples([test.tokens[row] for row in known], test.targets[known])
    model = train_classifier(bench)
    scorecard.score_classifier(result, bench, model, test)
    return model


def _language_model(result: Result, bench: Workbench, test: Examples) -> nn.Module:
    trained = train_language_model(bench)
    scorecard.score_language_model(result, bench, trained, test)
    return trained.model


def check_ready(config: Config, here: bool = True) -> None:
    """Raise what would stop this config before its first step. It may run elsewhere than `here`."""
    if here:
        choose_device(config.trainer.device)
    check_parallel(config, here)
    load_splits(config.data, need_labels=config.task == "classification")
    if config.init_from:
        load_model(RunFolder(Path(config.init_from)).model)
    elif config.tokenizer.name != TRAINED:
        load_pretrained(config.tokenizer.name)


def _whole(tokenizer: TextTokenizer, texts: list[str]) -> TokenRows:
    return [tokenizer.truncate_and_pad(ids) for ids in cached_tokens(tokenizer, texts)]


def _in_pieces(tokenizer: TextTokenizer, texts: list[str]) -> Examples:
    rows = [piece for ids in cached_tokens(tokenizer, texts) for piece in tokenizer.pieces(ids)]
    return Examples(rows, np.zeros(len(rows)))


def _describe(result: Result, splits: Splits, device: torch.device) -> None:
    fingerprints = splits.fingerprints()
    if result.fingerprints and result.fingerprints != fingerprints:
        raise UserError("The data has changed since this run began. Restore it, or start anew.")
    if any(theirs != fingerprints for theirs in collectives.all_gather(fingerprints)):
        raise UserError("The machines of this run hold different data under the same path.")
    result.fingerprints, result.data = fingerprints, splits.name
    if result.task == "classification":
        result.labels, result.unseen_labels = splits.labels, splits.unseen_labels
    counts = len(splits.train), len(splits.val), len(splits.test), len(splits.unlabeled)
    result.n_train, result.n_val, result.n_test, result.n_unlabeled = counts
    result.n_shared_texts = splits.shared_texts
    result.device = device.type
    result.versions = {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
    log.info("%s: %d train, %d validation, %d test, %d unlabeled rows.", splits.name, *counts)
    for note in splits.notes:
        log.info("%s", note)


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
