"""This module reads each split of a folder, with labels from its tables or its file names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sentilab.config import FileOptions
from sentilab.data.labels import MAX_CLASSES
from sentilab.errors import NoLabels, UserError
from sentilab.readers.column_roles import select
from sentilab.readers.layout import (
    FolderLayout,
    drop_format_copies,
    find_layout,
    name_words,
    strip_shard_number,
)
from sentilab.readers.named_splits import is_readable
from sentilab.readers.records import (
    UNLABELED_FOLDER,
    Records,
    read_class_folders,
    read_file,
    read_table,
    read_text_files,
)
from sentilab.readers.selection import Selection
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.formats import open_table
from sentilab.readers.tables.labelled_lines import edge_separator
from sentilab.readers.tables.names import LABEL_NAMES, is_categorical
from sentilab.readers.tables.table import Row, Table, format_of, is_blank
from sentilab.utils.text import shell_word

# A message suggests these settings for naming a split's file directly.
PATH_KEYS = {"train": "data.path", "validation": "data.test_path", "test": "data.test_path"}


def read_folder(
    folder: Path, options: FileOptions, subset: str | None, like: Selection | None = None
) -> dict[str, Records]:
    """Return the rows of each split in a folder.

    The training split is read first, and the other splits follow its columns. If `like` is given,
    all splits follow the columns in `like` instead. A subfolder "unsup" gives unlabeled rows.
    """
    layout = find_layout(folder, subset)
    splits = {
        s: read_class_folders(classes, options) for s, classes in layout.class_folders.items()
    }
    for split in sorted(layout.files, key=lambda split: split != "train"):
        splits[split] = _read_split(split, layout, options, like)
        like = like or splits[split].selection
    if (unlabeled := layout.class_folders.get("train", folder) / UNLABELED_FOLDER).is_dir():
        splits[UNLABELED_FOLDER] = read_text_files(unlabeled, options).as_unlabeled()
    return splits


def _read_split(
    split: str, layout: FolderLayout, options: FileOptions, like: Selection | None
) -> Records:
    """Return the rows of one split's files.

    The labels may be in a separate file, in the files' names or in a column. A split other than
    "train" may have no labels, and is then returned as unlabeled.
    """
    files = drop_format_copies(layout.files[split])
    if paired := _pair_texts_with_labels(files, options):
        return read_table(paired, FileOptions("text", "label"))
    follows_a_table = like is not None and split != "train"
    if not follows_a_table and (classes := _classes_in_names(files, options)):
        return _read_class_files(classes, options)

    files, *rivals = layout.versions_of(files)
    if rivals:
        return Records(doubts=[_version_question(split, [files, *rivals])])
    records = Records()
    if left_out := [file.name for file in layout.files[split] if file not in files]:
        records.notes.append(
            f"Not read, as other versions of {files[0].name}: {', '.join(left_out)}."
        )
    try:
        for file in files:
            records.extend(read_file(file, options, True, like, layout.class_names))
            like = like or records.selection
    except NoLabels as error:
        if records.texts or (split == "train" and files[1:]):
            raise NoLabels(f"{error} To leave it out, name the other files.") from None
        if split == "train":
            raise
        records.notes.append(str(error))
        for file in files:
            records.extend(read_file(file, options, False, like).as_unlabeled())
    return records


def _version_question(split: str, versions: list[list[Path]]) -> str:
    """Return a message that asks the user which of several files holds a split."""
    files = [file for version in versions for file in version]
    setting = shell_word(f"{PATH_KEYS.get(split, 'data.unlabeled_path')}={files[0]}")
    return (
        f"These could each be the {split} split: {', '.join(map(str, files[:10]))}.\n"
        f"Name the one you mean, as in {setting}, or several in [a,b]."
    )


def _open_texts(file: Path, options: FileOptions) -> Table:
    """Open a file as a table if it has a table's extension, or else as one text per line."""
    as_lines = options if _is_table(file) else replace(options, separator="none", text_column=None)
    return open_table(file, as_lines)


def _is_table(file: Path) -> bool:
    return is_readable(file.name) and format_of(file) != "txt"


def _pair_texts_with_labels(files: list[Path], options: FileOptions) -> Table | None:
    """Return one table from a file of texts and a file of labels, or None for any other files.

    An example is train_text.txt with train_labels.txt. Their rows are paired by position.
    """
    label_files = (
        [file for file in files if _is_label_file(file, options)] if len(files) == 2 else []
    )
    if len(label_files) != 1:
        return None
    [of_texts] = set(files).difference(label_files)
    if _has_labels(of_texts, options):
        return None
    labels = open_table(label_files[0], FileOptions(encoding=options.encoding))
    chosen = select(_open_texts(of_texts, options), options, labelled=False)
    texts, classes = _trimmed_rows(chosen.table), _trimmed_rows(labels)
    if len(texts) != len(classes):
        raise UserError(
            f"{of_texts} has {len(texts):,} rows, but {labels.path} has {len(classes):,} labels. "
            "Give each text one line, and its label the same line."
        )
    has_ids = len(labels.columns) == 2
    if has_ids and any(a[:1] != b[:1] for (_, a), (_, b) in zip(texts, classes, strict=True)):
        raise UserError(
            f"The first columns of {of_texts} and {labels.path} differ, so their rows may not go "
            "together. Put the texts and the labels in one file."
        )

    def rows() -> Iterator[Row]:
        for (number, cells), (_, label) in zip(texts, classes, strict=True):
            text = chosen.text_of(cells, f"{of_texts}: line {number}") if cells else ""
            yield number, [text, label[-1] if label else ""]

    note = f"The labels are those in {labels.path.name}, row by row."
    return Table(of_texts, ["text", "label"], rows, chosen.table.unit, [note])


def _is_label_file(file: Path, options: FileOptions) -> bool:
    """Return whether a file holds only labels, one in each row.

    A file with a name such as train_labels.txt may also have an id before each label. A file with
    any other name must be one column of a few repeated words.
    """
    with suppress(UserError):
        columns = Columns(open_table(file, FileOptions(encoding=options.encoding)))
        if LABEL_NAMES.intersection(map(str.lower, name_words(file))):
            return len(columns.names) == 1 or (len(columns.names) == 2 and columns.wordiness(0) < 2)
        terse = len(columns.names) == 1 and columns.wordiness(0) < 2
        return terse and is_categorical(columns.values[0])
    return False


def _trimmed_rows(table: Table) -> list[Row]:
    """Return a table's rows without the blank rows at its end."""
    rows = list(table.rows())
    while rows and is_blank(rows[-1][1]):
        rows.pop()
    return rows


def _classes_in_names(files: list[Path], options: FileOptions) -> dict[Path, str]:
    """Return each file's class, taken from its name or its folder's name.

    Examples are pos.txt and neg.txt, or pos/a.csv and neg/a.csv. The result is empty if the names
    give no classes, or if any file has labels inside it.
    """
    if len({file.parent for file in files}) > 1:
        names = [file.parent.name for file in files]
    elif len(set(map(strip_shard_number, files))) == len(files):
        common = set.intersection(*(set(name_words(file)) for file in files))
        names = ["_".join(w for w in name_words(file) if w not in common) for file in files]
    else:
        return {}
    if not all(names) or not 1 < len(set(names)) <= MAX_CLASSES or options.label_column:
        return {}
    if any(_has_labels(file, options) for file in files):
        return {}
    return dict(zip(files, names, strict=True))


def _has_labels(file: Path, options: FileOptions) -> bool:
    """Return whether a file has a label column, or a label at one end of every line."""
    try:
        select(open_table(file, options), options)
    except NoLabels:
        pass
    except UserError:
        if _is_table(file):
            return True  # The table may be damaged instead, which reading it will report.
    else:
        return True
    # Every sentence has a first and a last word, so a label that is set off by a space counts only
    # if it is a number.
    with suppress(UserError):
        edge = None if _is_table(file) else edge_separator(file, options)
        return edge is not None and (
            not edge.endswith("space")
            or all(
                label.lstrip("+-").isdecimal()
                for label in read_file(file, replace(options, separator=edge)).labels
            )
        )
    return False


def _read_class_files(classes: dict[Path, str], options: FileOptions) -> Records:
    """Read the texts of several files, and label each text with the class of its file."""
    records = Records(class_files=list(classes))
    for file, name in classes.items():
        reading = options if _is_table(file) else FileOptions()
        part = read_table(_open_texts(file, options), reading, labelled=False)
        notes = [f"{file.name}: Each of its {len(part.texts):,} texts is of the class {name!r}."]
        labels, places = [name] * len(part.texts), [f"{file.name}, {p}" for p in part.places]
        records.extend(Records(part.texts, labels, places, notes + part.notes[1:]))
    return records
