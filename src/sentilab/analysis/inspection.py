"""This module describes a data set as training would see it, for `sentilab inspect`."""

from dataclasses import dataclass, replace

import numpy as np

from sentilab.config import Config
from sentilab.data.splits import make_splits, make_text_splits
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokenizing import cached_tokens, unknown_share, warn_if_unknown
from sentilab.data.vocabulary import build_tokenizer
from sentilab.readers.loading import load_corpus, load_text_corpus
from sentilab.tasks import get_task
from sentilab.tasks.cautions import texts_with_several_labels


@dataclass
class Inspection:
    """An Inspection holds the statistics of a data set's rows, classes, splits and tokens."""

    data: str
    notes: list[str]  # These say which columns were read, which rows were skipped, and so on.
    rows: int
    classes: dict[str, int]
    n_train: int
    n_val: int
    n_test: int
    n_unlabeled: int
    duplicates: int  # This counts the rows that repeat an earlier text.
    conflicts: int  # This counts the texts that have more than one label.
    tokens: dict[str, int]  # These are quantiles of the texts' lengths in tokens.
    max_length: int
    truncated_share: float
    unknown_share: float
    tokenizer: str = ""
    task: str = ""
    split: str = ""  # This says in words how the rows are split.


def inspect_data(config: Config) -> Inspection:
    """Load, split and tokenize the data as training would, and return its statistics."""
    task = get_task(config.task)
    classifying = task.has_labels
    corpus = (load_corpus if classifying else load_text_corpus)(config.data)
    splits = (make_splits if classifying else make_text_splits)(corpus, config.data)
    texts = corpus.train.texts or corpus.unlabeled
    sizes = corpus.train.label_counts(len(corpus.labels)).tolist()
    if config.tokenizer.auto:
        config = replace(config, tokenizer=choose_tokenizer(config.tokenizer, splits.train))
    tokenizer = task.extend_tokenizer(
        build_tokenizer(config, splits.train.texts + splits.unlabeled)
    )
    warn_if_unknown(tokenizer, texts)
    lengths = np.array([len(ids) for ids in cached_tokens(tokenizer, texts)])
    quantiles = {"shortest": 0, "median": 50, "95th percentile": 95, "longest": 100}
    return Inspection(
        data=corpus.name,
        notes=[*splits.notes, *splits.cautions, *task.cautions(corpus.labels, corpus.train, [])],
        rows=len(texts),
        classes={
            name: n for name, n in zip(corpus.labels, sizes, strict=True) if n and classifying
        },
        n_train=len(splits.train),
        n_val=len(splits.val),
        n_test=len(splits.test),
        n_unlabeled=len(splits.unlabeled),
        duplicates=len(texts) - len(set(texts)),
        conflicts=len(texts_with_several_labels(corpus.train)),
        tokens={name: int(np.percentile(lengths, q)) for name, q in quantiles.items()},
        max_length=tokenizer.max_length,
        truncated_share=float((lengths > tokenizer.max_length).mean()) if classifying else 0.0,
        unknown_share=unknown_share(tokenizer, texts),
        tokenizer=config.tokenizer.name,
        task=config.task,
        split=splits.method,
    )
