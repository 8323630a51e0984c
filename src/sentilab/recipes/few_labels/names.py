"""This module turns the classes' names into texts, and finds the names that mean nothing."""

import re
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config
from sentilab.data.labels import label_key
from sentilab.data.tokens import Examples, TokenRows
from sentilab.errors import UserError
from sentilab.readers.classes import read_classes
from sentilab.recipes.recipe import TokenizedData

NAME_WEIGHT = 2.0  # A name counts as much as this many labelled texts.


def class_texts(labels: list[str], config: Config) -> list[str]:
    """Return a text for each class: its name as plain words, followed by any description."""
    described = {label_key(name): text for name, text in read_classes(config.data).items()}
    texts = []
    for label, is_code in zip(labels, are_codes(labels), strict=True):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_+", " ", label).strip() or label
        description = described.get(label_key(label), "")
        texts.append(
            description if is_code and description else f"{words}: {description}".removesuffix(": ")
        )
    return texts


def are_codes(names: list[str]) -> list[bool]:
    """Return which names have no meaning of their own, such as "0", "B" or "LABEL_3".

    Codes come in series: they differ only in their digits, or are all single Latin letters. A lone
    name such as "w2" is therefore no code.
    """
    letters = [re.sub(r"[\W\d_]+", "", name).casefold() for name in names]
    stems = ["" if len(word) == 1 and word.isascii() else word for word in letters]
    return [
        stems.count(stem) > 1 and (not stem or bool(re.search(r"\d", name)))
        for name, stem in zip(names, stems, strict=True)
    ]


def require_clues(texts: list[str], data: TokenizedData) -> None:
    """Raise UserError if some class has neither a labelled row nor a meaningful text."""
    clueless = np.array(are_codes(texts)) & (data.class_sizes() == 0)
    if clueless.any():
        raise UserError(
            f"The class {data.labels[clueless.argmax()]!r} has no labelled row, and its name says "
            "nothing. Label a row, or give data.classes as a file with a description column."
        )


def name_weights(texts: list[str]) -> Tensor:
    """Return how many labelled texts each class's name in `texts` counts as.

    A name without a meaning, such as "LABEL_3", gets a weight of 0.
    """
    return NAME_WEIGHT * ~torch.tensor(are_codes(texts))


def with_name_rows(data: TokenizedData, names: TokenRows, wanted: np.ndarray) -> TokenizedData:
    """Return the data with a further training row for each class that the mask `wanted` marks.

    The row's text is the class's name, from `names`. Such rows are never held out.
    """
    classes, count = np.flatnonzero(wanted), len(data.train)
    tokens = data.train.tokens + [names[number] for number in classes]
    train = Examples(tokens, np.append(data.train.targets, classes))
    return replace(data, train=train, weights=np.insert(data.weights, count, np.ones(len(classes))))
