"""Which of a folder's files make each split."""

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
BEST_FORMATS = ("parquet", "arrow", "jsonl", "json", "csv", "tsv")  # of copies of one file


@dataclass
class Layout:
    """Each split's files, or else each split's folder of class folders."""

    files: dict[str, list[Path]] = field(default_factory=dict)
    class_folders: dict[str, Path] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by column
    named: bool = True  # else no name shows a split, and all the files are for training
    listed: bool = False  # by a card or a library, so that every file is meant
    root: Path = Path()

    def versions_of(self, files: list[Path]) -> list[list[Path]]:
        """Shards make one version of a split, but train.csv and train_clean.csv make two.

        A file that has only the split's name is the split, and its rivals are left out.
        """
        if self.listed:
            return [files]
        versions: dict[tuple[Path, str], list[Path]] = {}
        for file in files:
            top, *below = file.relative_to(self.root).parts
            in_own_folder = below and is_split(top) and not any(map(is_split, name_words(file)))
            key = (
                (self.root / top, "")
                if in_own_folder
                else (file.parent, without_shard_number(file))
            )
            versions.setdefault(key, []).append(file)
        if not self.named:  # north.csv and south.csv join, but not a.csv and a_clean.csv
            origins = {(at, re.sub(r"[-_. ]?[^-_. ]+$", "", name)) for at, name in versions if name}
            derived = any(name and (at, name) in origins for at, name in versions)
            return list(versions.values()) if derived else [files]
        plain = [shards for (_, name), shards in versions.items() if is_split(name)]
        return plain or list(versions.values())


def find_layout(folder: Path, subset: str | None) -> Layout:
    if saved := saved_splits(folder / (subset or "")):
        return Layout(saved, listed=True)
    names = files_in(folder)
    chosen = choose_subset(folder, subset, names)
    if chosen.patterns:
        layout = Layout(_under(folder, assign_to_splits(names, chosen)), listed=True)
    else:
        data = (Path(name) for name in names if not NOT_DATA.fullmatch(Path(name).name))
        inside = [p.relative_to(chosen.folder) for p in data if p.is_relative_to(chosen.folder)]
        layout = _by_names(folder / chosen.folder, inside)
    return replace(layout, class_names=chosen.class_names, root=folder / chosen.folder)


def split_files(folder: Path, subset: str | None) -> dict[str, list[Path]]:
    """The files of each named split. A folder's only file is its training split."""
    layout = find_layout(folder, subset)
    return {
        split: [file for shards in layout.versions_of(in_one_format(files)) for file in shards]
        for split, files in layout.files.items()
        if layout.named or len(files) == 1
    }


def _by_names(root: Path, paths: list[Path]) -> Layout:
    """The first shape that fits. A table has many rows, and a document is one text."""
    readable = [path for path in paths if is_readable(path.name)]
    tables = [path for path in readable if format_of(path) != "txt"]
    documents = set(paths).difference(tables)
    subfolders = {path.parts[0] for path in paths if path.parts[1:]} - {UNLABELED_FOLDER}
    split_folders = {usual_split_name(name): name for name in sorted(subfolders) if is_split(name)}

    # train/CLASS/1.txt
    in_train = [path for path in paths if path.parts[0] == split_folders.get("train")]
    if 2 * sum(path in documents and len(path.parts) > 2 for path in in_train) > len(in_train):
        return Layout(class_folders={split: root / name for split, name in split_folders.items()})

    # train.csv, data/train-00000-of-00002.parquet, or train/a.csv
    at_top = [path for path in paths if path.parent in (Path(), Path("data"))]
    top = [path for path in at_top if is_readable(path.name)]
    nested = paths if len(split_folders) == len(subfolders) else tables
    splits = _named(root, [p for p in nested if p.parts[0] in split_folders.values()])
    splits |= _named(root, top or ([] if subfolders else at_top))
    if "train" in splits or (splits and len(split_folders) == len(subfolders) and len(paths) > 1):
        return Layout(splits)

    # CLASS/1.txt
    below = [path for path in paths if path.parts[1:] and path.parts[0] in subfolders]
    in_classes = 2 * sum(path in documents for path in below) > len(below)
    if in_classes and len(subfolders) > 1 and sum(path in top for path in tables) != 1:
        return Layout(class_folders={"train": root})

    # Splits further down, or no splits at all.
    if not top and "train" in (splits := _named(root, readable)):
        return Layout(splits)
    loose = [path for path in paths if not path.parts[1:] and path.suffix != ".md"]
    files = [path for path in top if path in tables] or top or tables or loose
    if not files:
        return Layout(class_folders={"train": root})
    return Layout({"train": [root / path for path in files]}, named=False)


def _named(root: Path, paths: list[Path]) -> dict[str, list[Path]]:
    return _under(root, assign_to_splits([path.as_posix() for path in paths], Subset()))


def _under(folder: Path, splits: dict[str, list[str]]) -> dict[str, list[Path]]:
    return {split: [folder / name for name in names] for split, names in splits.items()}


def is_split(name: str) -> bool:
    return usual_split_name(name) in SPLITS


def in_one_format(files: list[Path]) -> list[Path]:
    """train.csv and train.jsonl hold the same rows."""
    rank = {ending: place for place, ending in enumerate(BEST_FORMATS)}
    best: dict[Path, Path] = {}
    for file in sorted(files, key=lambda f: (rank.get(format_of(f), len(rank)), len(f.name))):
        best.setdefault(file.with_name(stem(file)), file)
    kept = set(best.values())
    return [file for file in files if file in kept]


def stem(file: Path) -> str:
    """Without the endings that name a format."""
    name = re.sub(r"(?i)\.gz$", "", file.name)
    while is_readable(name):
        name = Path(name).stem
    return name


def name_words(file: Path) -> list[str]:
    return re.findall(r"[^\W_]+", stem(file))


def without_shard_number(file: Path) -> str:
    """The same for train_part1 and train_part2, or train_a and train_b, but not for train_v2."""
    name = re.sub(r"-\d+-of-\d+.*", "", stem(file).lower())
    name = re.sub(r"[-_]a?[a-z]$", "_*", name)
    return re.sub(r"[-_. ]*(part|shard|chunk|batch)?[-_. ]*\d[-_. \d]*$", "", name)
