"""This module reads a user's text without labels, for training a language model."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from sentilab.config import DataConfig, FileOptions, Paths
from sentilab.data.corpus import Corpus, Rows
from sentilab.errors import UserError
from sentilab.readers.layout import is_split, split_files
from sentilab.readers.named_splits import is_readable, local_path
from sentilab.readers.paths import expand_paths, short_name
from sentilab.readers.records import Records, merge_splits, read_file, text_files
from sentilab.readers.selection import clean_text
from sentilab.readers.tables.formats import UNSUPPORTED_FORMATS, check_encoding
from sentilab.readers.tables.table import format_of, read_lines

# If paragraphs average more lines than this, the file is a list of one text per line, and its blank
# lines are strays.
MAX_PARAGRAPH_LINES = 30
# In a folder, a larger file is treated as a book and split into several texts.
MAX_DOCUMENT_BYTES = 20_000


def load_plain_text(config: DataConfig) -> Corpus:
    """Return a corpus of the unlabeled texts that a config names.

    A corpus needs labels, so every row gets the same placeholder class, whose name is "".
    """
    assert config.path is not None
    check_encoding(config)
    splits = _read_splits(config.path, config, config.subset)
    train, test = splits["train"], splits.get("test") or splits.get("validation")
    if config.test_path is not None:
        given = _read_splits(config.test_path, config, None)
        test = given.get("test") or given["train"]
    name = short_name(config.path)
    held_out = Rows.without_labels(test.texts) if test else None
    corpus = Corpus(name, [""], Rows.without_labels(train.texts), held_out)
    if config.val_path is not None:
        corpus.val = Rows.without_labels(_read_splits(config.val_path, config, None)["train"].texts)
    corpus.notes = [f"{name} is read as text without labels.", *train.notes]
    corpus.notes += test.notes if test else []
    unused = (split for split, records in splits.items() if records not in (train, test))
    corpus.notes += [f"The {split} split is not used." for split in unused]
    return corpus


def _read_splits(paths: Paths, options: FileOptions, subset: str | None) -> dict[str, Records]:
    return merge_splits(_read_source(name, options, subset) for name in expand_paths(paths))


def _read_source(name: str, options: FileOptions, subset: str | None) -> dict[str, Records]:
    """Return the texts of each split in one file, folder or hub data set."""
    path = local_path(name, subset)
    files = split_files(path, subset) if path.is_dir() else {"train": [path]}
    in_splits = bool(files.get("train"))
    splits: dict[str, Records] = {}
    for split, members in (files if in_splits else {"train": text_files(path)}).items():
        for file in members:
            one_of_many = not in_splits or (len(members) > 1 and is_split(file.parent.name))
            whole = one_of_many and file.stat().st_size <= MAX_DOCUMENT_BYTES
            splits.setdefault(split, Records()).extend(_read_texts(file, options, whole))
    if "train" not in splits or not splits["train"].texts:
        raise UserError(f"{name} holds no text.")
    return splits


def _read_texts(path: Path, options: FileOptions, whole: bool) -> Records:
    """Return the texts of a table or a plain text file.

    A plain text file is one text if `whole` is true. Otherwise each paragraph is a text, or each
    line if the file has few blank lines.
    """
    is_table = format_of(path) != "txt" and (
        is_readable(path.name) or format_of(path) in UNSUPPORTED_FORMATS
    )
    if is_table or options.text_column or options.separator or not path.is_file():
        return read_file(path, options, labelled=False)
    lines = [line.rstrip() for line in read_lines(path, options.encoding)]
    if whole:
        text = clean_text("\n".join(lines), str(path))
        return Records([text]) if text else Records(notes=[f"{path.name}: Skipped, as empty."])
    paragraphs = ["\n".join(block) for filled, block in groupby(lines, bool) if filled]
    lines = list(filter(None, lines))
    if len(paragraphs) > 1 and len(lines) <= MAX_PARAGRAPH_LINES * len(paragraphs):
        return _prose_records(path, paragraphs, "paragraph")
    return _prose_records(path, lines, "line")


def _prose_records(path: Path, parts: Iterable[str], unit: str) -> Records:
    """Return a file's paragraphs or lines as records. `unit` is "paragraph" or "line"."""
    texts = [clean_text(part, f"{path}: {unit} {n}") for n, part in enumerate(parts, 1)]
    return Records(texts, notes=[f"{path.name}: Each of its {len(texts):,} {unit}s is a text."])
