"""This module recognises local copies of IMDB, which load as IMDB and not as a user's data."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sentilab.config import DataConfig, FileOptions
from sentilab.data.corpus import SENTIMENTS
from sentilab.data.imdb import REPO, ROWS, local_folder, not_imdb_error, parquet_files
from sentilab.errors import UserError
from sentilab.readers.named_splits import choose_subset
from sentilab.readers.tables.parquet import open_parquet
from sentilab.utils.needs_setting import NeedsSetting


def validate_imdb_path() -> str | None:
    """Return the folder that IMDB_PATH names, or None if the variable is not set.

    Raise UserError if the folder does not hold IMDB.
    """
    folder = local_folder()
    if folder is not None and not is_imdb_folder(folder):
        raise not_imdb_error(folder)
    return None if folder is None else str(folder)


def is_imdb_folder(folder: Path) -> bool:
    """Return whether a folder holds IMDB, as the unpacked archive or as the hub's Parquet files.

    Many other data sets copy IMDB's folder structure, so the files are checked too.
    """
    return _is_unpacked_archive(folder) or _is_copy_of_hub(folder)


def _is_unpacked_archive(folder: Path) -> bool:
    """Return whether a folder has the splits, classes and file names of the aclImdb archive."""
    for split in (folder / "train", folder / "test"):
        if {child.name for child in split.glob("[!.]*/")} - {"unsup"} != {"neg", "pos"}:
            return False
        first = next(split.glob("pos/[!.]*"), split)
        if not re.fullmatch(r"\d+_\d+\.txt", first.name):  # IMDB names its files ID_RATING.txt.
            return False
    return True


def _is_copy_of_hub(folder: Path) -> bool:
    """Return whether a folder holds IMDB's Parquet files from the hub.

    The files must have IMDB's columns and classes. They must also either have IMDB's row counts or
    lie in plain_text/, as on the hub.
    """
    shards = {split: parquet_files(folder, split) for split in ROWS}
    if not all(shards.values()):
        return False
    in_place = shards["train"][0].parent != folder
    try:
        sizes = {s: sum(pq.read_metadata(file).num_rows for file in shards[s]) for s in shards}
        first = open_parquet(shards["train"][0], FileOptions())
        if first.columns != ["text", "label"] or not (in_place or sizes == ROWS):
            return False
        labels = pq.read_table(shards["train"], columns=["label"])["label"].unique().to_pylist()
    except (pa.ArrowException, OSError, UserError):
        return in_place  # Loading the files will report the damage.
    try:
        on_card = {} if sizes == ROWS else choose_subset(folder, None, []).class_names
    except NeedsSetting:  # The data set has several subsets, unlike IMDB.
        return False
    names = (first.class_names | on_card).get("label", SENTIMENTS)
    return set(labels) <= {0, 1} and names in (SENTIMENTS, ["neg", "pos"])


def is_imdb(name: str) -> bool:
    """Return whether a name is IMDB's hub id or the path of a folder that holds IMDB."""
    return name == REPO or is_imdb_folder(Path(name))


def is_imdb_data(data: DataConfig) -> bool:
    """Return whether a config's data is IMDB, either by default or by its path."""
    if data.path is None:
        return data.source == "imdb"
    return isinstance(data.path, str) and is_imdb(data.path)
