"""The texts and labels in a user's file or folder, with an account of every row left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentilab.config import FileOptions
from sentilab.data.labels import tidy
from sentilab.data.tables.columns import Columns
from sentilab.data.tables.formats import check_encoding, open_table
from sentilab.data.tables.table import MAX_TEXT_BYTES, cell_text, is_blank, read_lines
from sentilab.errors import UserError

UNLABELED_FOLDER = "unsup"


@dataclass
class Records:
    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # empty if they were not asked for
    places: list[str] = field(default_factory=list)  # "line 7", or a file's name
    notes: list[str] = field(default_factory=list)
    without_label: list[str] = field(default_factory=list)  # the texts skipped for that reason

    def extend(self, other: "Records") -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    @property
    def all_unlabeled(self) -> bool:
        """-1 throughout is how data sets withhold their labels."""
        return {tidy(label) for label in set(self.labels)} == {"-1"}


def merged_splits(parts: Iterable[dict[str, Records]]) -> dict[str, Records]:
    splits: dict[str, Records] = {}
    for part in parts:
        for split, records in part.items():
            splits.setdefault(split, Records()).extend(records)
    return splits


def checked_text(cell: Any, where: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise UserError(f"{where} holds a {type(cell).__name__} where one text or label belongs.")
    text = cell_text(cell).replace("\r\n", "\n").strip()
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise UserError(f"{where} holds half of a character, as when an emoji is cut.") from None
    if size > MAX_TEXT_BYTES:
        raise UserError(f"{where} has a text of {size:,} bytes; the limit is {MAX_TEXT_BYTES:,}.")
    return text


def read_file(path: Path, options: FileOptions, labelled: bool = True) -> Records:
    table = open_table(path, options)
    columns = Columns(table)
    text_at = columns.text(options.text_column)
    label_at = columns.label(options.label_column, text_at) if labelled else text_at
    chosen = (
        f"Text: {table.columns[text_at]!r}." + f" Label: {table.columns[label_at]!r}." * labelled
    )
    names = dict(enumerate(table.class_names.get(table.columns[label_at], [])))

    records = Records()
    skipped: dict[str, list[str]] = {}
    for number, cells in table.rows():
        where = f"{path}: {table.unit} {number}"
        text = checked_text(cells[text_at], where) if cells else ""
        label = checked_text(cells[label_at], where) if cells and labelled else text
        if not text or not label:
            reason = "nothing in them" if is_blank(cells) else "no label" if text else "no text"
            records.without_label += [text] * bool(text)
        elif text == table.columns[text_at] and label == table.columns[label_at]:
            reason = "the header again"  # as when files are joined
        else:
            records.texts.append(text)
            records.places.append(f"{table.unit} {number}")
            records.labels += [names.get(cells[label_at], label)] * labelled
            continue
        skipped.setdefault(reason, []).append(str(number))
    listing = ", ".join(map(repr, table.columns))
    notes = [" ".join([f"Columns: {listing}.", chosen, *table.notes])]
    notes += [_skipped(reason, table.unit, numbers) for reason, numbers in skipped.items()]
    records.notes = [f"{path.name}: {note}" for note in notes]
    if not records.texts:
        raise UserError(f"{path} has no usable row. {' '.join(notes)}")
    return records


def read_class_folders(folder: Path, options: FileOptions) -> Records:
    """A subfolder for each class, and a file for each text."""
    records = Records()
    for subfolder in subfolders(folder):
        if subfolder.name != UNLABELED_FOLDER:
            part = read_text_files(subfolder, options)
            part.labels = [subfolder.name] * len(part.texts)
            records.extend(part)
    if not records.texts:
        raise UserError(f"{folder} holds no data: no train file, and no subfolders of texts.")
    return records


def read_text_files(folder: Path, options: FileOptions) -> Records:
    check_encoding(options)
    records, empty = Records(), []
    for file in text_files(folder):
        if text := checked_text("".join(read_lines(file, options.encoding)), str(file)):
            records.texts.append(text)
            records.places.append(str(file.relative_to(folder.parent)))
        else:
            empty.append(file.name)
    records.notes = [f"{folder.name}: {_skipped('no text', 'file', empty)}"] if empty else []
    return records


def text_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if not any(map(_is_clutter, file.relative_to(folder).parts))]


def subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not _is_clutter(p.name))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _skipped(reason: str, unit: str, places: list[str]) -> str:
    plural = "s" * (len(places) > 1)
    listing = ", ".join(places[:50]) + f" and {len(places) - 50:,} more" * (len(places) > 50)
    return f"Skipped {len(places):,} row{plural} with {reason}: {unit}{plural} {listing}."
