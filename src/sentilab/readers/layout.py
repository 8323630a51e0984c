"""This module works out which files of a folder belong to each split."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from sentilab.readers.named_splits import (
    Subset,
    assign_to_splits,
    choose_subset,
    is_readable,
    saved_splits,
    usual_split_name,
)
from sentilab.readers.paths import files_in
from sentilab.readers.records import UNLABELED_FOLDER
from sentilab.readers.tables.table import format_of

SPLITS = ("train", "validation", "test")
NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e|copying|citation|changelog)(\.\w+)?|(dataset[_-]\w+|config)\.json"
)
# If a file exists in several formats, the earliest format in this list is read.
BEST_FORMATS = ("parquet", "arrow", "jsonl", "json", "csv", "tsv")


@dataclass
class FolderLayout:
    """A FolderLayout says where in a folder the rows of each split are.

    `files` maps a split to its files. `class_folders` instead maps a split to a folder that has a
    subfolder for each class.
    """

    files: dict[str, list[Path]] = field(default_factory=dict)
    class_folders: dict[str, Path] = field(default_factory=dict)
    # This maps a column of class numbers to the names of the classes.
    class_names: dict[str, list[str]] = field(default_factory=dict)
    # If this is false, no file name shows a split, and all files are for training.
    has_named_splits: bool = True
    # A data set card or the datasets library listed the files, so all of them are read.
    is_listed: bool = False
    root: Path = Path()

    def versions_of(self, files: list[Path]) -> list[list[Path]]:
        """Group a split's files into alternative versions of that split.

        Shards form one version, but train_raw.csv and train_clean.csv form two. If a file has just
        the split's name, as train.csv does, its version is returned and the others are dropped.
        """
        if self.is_listed:
            return [files]
        versions: dict[tuple[Path, str], list[Path]] = {}
        for file in files:
            top, *below = file.relative_to(self.root).parts
            in_own_folder = below and is_split(top) and not any(map(is_split, name_words(file)))
            key = (
                (self.root / top, "") if in_own_folder else (file.parent, strip_shard_number(file))
            )
            versions.setdefault(key, []).append(file)
        # Files such as north.csv and south.csv are joined, but a.csv and a_clean.csv are not.
        if not self.has_named_splits:
            origins = {(at, re.sub(r"[-_. ]?[^-_. ]+$", "", name)) for at, name in versions if name}
            derived = any(name and (at, name) in origins for at, name in versions)
            return list(versions.values()) if derived else [files]
        plain = [shards for (_, name), shards in versions.items() if is_split(name)]
        return plain or list(versions.values())


def find_layout(folder: Path, subset: str | None) -> FolderLayout:
    """Return the layout of a data set's folder, or of one subset in that folder.

    The splits come from the metadata of `save_to_disk`, from the data set card, or else from the
    names of the files.
    """
    if saved := saved_splits(folder / (subset or "")):
        return FolderLayout(saved, is_listed=True)
    names = files_in(folder)
    chosen = choose_subset(folder, subset, names)
    if chosen.patterns:
        layout = FolderLayout(
            _prepend_folder(folder, assign_to_splits(names, chosen)), is_listed=True
        )
    else:
        data = (Path(name) for name in names if not NOT_DATA.fullmatch(Path(name).name))
        inside = [p.relative_to(chosen.folder) for p in data if p.is_relative_to(chosen.folder)]
        layout = _infer_layout(folder / chosen.folder, inside)
    return replace(layout, class_names=chosen.class_names, root=folder / chosen.folder)


def split_files(folder: Path, subset: str | None) -> dict[str, list[Path]]:
    """Return the files of each named split in a folder.

    If no name shows a split, a lone data file is the training split, and several files give an
    empty result.
    """
    layout = find_layout(folder, subset)
    return {
        split: [file for shards in layout.versions_of(drop_format_copies(files)) for file in shards]
        for split, files in layout.files.items()
        if layout.has_named_splits or len(files) == 1
    }


def _infer_layout(root: Path, paths: list[Path]) -> FolderLayout:
    """Work out each split's files or class folders from the relative `paths` under `root`.

    The usual layouts are tried in turn, and the first that fits is returned. In this function, a
    table is a file of many rows, and a document is a file of one text.
    """
    readable = [path for path in paths if is_readable(path.name)]
    tables = [path for path in readable if format_of(path) != "txt"]
    documents = set(paths).difference(tables)
    subfolders = {path.parts[0] for path in paths if path.parts[1:]} - {UNLABELED_FOLDER}
    split_folders = {usual_split_name(name): name for name in sorted(subfolders) if is_split(name)}

    # Each split may have a folder for each class, as in train/CLASS/1.txt.
    in_train = [path for path in paths if path.parts[0] == split_folders.get("train")]
    if 2 * sum(path in documents and len(path.parts) > 2 for path in in_train) > len(in_train):
        return FolderLayout(
            class_folders={split: root / name for split, name in split_folders.items()}
        )

    # Paths may name splits, as train.csv, data/train-00000-of-00002.parquet and train/a.csv do.
    at_top = [path for path in paths if path.parent in (Path(), Path("data"))]
    top = [path for path in at_top if is_readable(path.name)]
    nested = paths if len(split_folders) == len(subfolders) else tables
    splits = _group_by_split(root, [p for p in nested if p.parts[0] in split_folders.values()])
    splits |= _group_by_split(root, top or ([] if subfolders else at_top))
    if "train" in splits or (splits and len(split_folders) == len(subfolders) and len(paths) > 1):
        return FolderLayout(splits)

    # There may be a folder for each class and no splits, as in CLASS/1.txt.
    below = [path for path in paths if path.parts[1:] and path.parts[0] in subfolders]
    in_classes = 2 * sum(path in documents for path in below) > len(below)
    if in_classes and len(subfolders) > 1 and sum(path in top for path in tables) != 1:
        return FolderLayout(class_folders={"train": root})

    # Otherwise the splits lie in deeper folders, or there are no splits.
    if not top and "train" in (splits := _group_by_split(root, readable)):
        return FolderLayout(splits)
    loose = [path for path in paths if not path.parts[1:] and path.suffix != ".md"]
    files = [path for path in top if path in tables] or top or tables or loose
    if not files:
        return FolderLayout(class_folders={"train": root})
    return FolderLayout({"train": [root / path for path in files]}, has_named_splits=False)


def _group_by_split(root: Path, paths: list[Path]) -> dict[str, list[Path]]:
    """Return the files of each split that the paths name, with `root` prepended."""
    return _prepend_folder(root, assign_to_splits([path.as_posix() for path in paths], Subset()))


def _prepend_folder(folder: Path, splits: dict[str, list[str]]) -> dict[str, list[Path]]:
    return {split: [folder / name for name in names] for split, names in splits.items()}


def is_split(name: str) -> bool:
    """Return whether a name is a usual word for the training, validation or test split."""
    return usual_split_name(name) in SPLITS


def drop_format_copies(files: list[Path]) -> list[Path]:
    """Return the files without copies in other formats, such as train.csv beside train.jsonl."""
    rank = {ending: place for place, ending in enumerate(BEST_FORMATS)}
    best: dict[Path, Path] = {}
    for file in sorted(files, key=lambda f: (rank.get(format_of(f), len(rank)), len(f.name))):
        best.setdefault(file.with_name(stem(file)), file)
    kept = set(best.values())
    return [file for file in files if file in kept]


def stem(file: Path) -> str:
    """Return a file's name without its format extensions, such as "train" for train.csv.gz."""
    name = re.sub(r"(?i)\.gz$", "", file.name)
    while is_readable(name):
        name = Path(name).stem
    return name


def name_words(file: Path) -> list[str]:
    """Return the words of a file's name, such as ["train", "pos"] for train_pos.txt."""
    return re.findall(r"[^\W_]+", stem(file))


def strip_shard_number(file: Path) -> str:
    """Return a file's name without its shard number, so that all shards of a split share one name.

    The files train_part1 and train_part2 give the same name, and so do train_a and train_b. The
    file train_v2 does not give the name "train".
    """
    name = re.sub(r"-\d+-of-\d+.*", "", stem(file).lower())
    name = re.sub(r"[-_]a?[a-z]$", "_*", name)
    return re.sub(r"[-_. ]*(part|shard|chunk|batch)?[-_. ]*\d[-_. \d]*$", "", name)
