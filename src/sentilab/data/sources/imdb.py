"""The Large Movie Review Dataset (Maas et al. 2011), from the hub or a folder."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from sentilab.config import FileOptions
from sentilab.data.corpus import SENTIMENTS, Corpus, Rows
from sentilab.data.hub import downloading
from sentilab.data.sources.named_splits import choose_subset
from sentilab.data.tables.parquet import open_parquet
from sentilab.errors import NeedsSetting, UserError

NAME = "IMDB"
REPO = "stanfordnlp/imdb"
ROWS = {"train": 25_000, "test": 25_000, "unsupervised": 50_000}
TUTORIAL_SENTENCES = (
    "This movie was a masterpiece. The depth of the characters was incredible.",
    "I hated this film. It was way too long and very boring.",
    "It was okay, but the ending was a bit disappointing.",
)
REMEDY = (
    "Set IMDB_PATH to a folder that holds the corpus, "
    "or try `train experiment=demo`, which needs no download."
)


def is_imdb_folder(folder: Path) -> bool:
    """Many data sets copy IMDB's layout, so what the files hold has to agree too."""
    return _is_unpacked_archive(folder) or _is_copy_of_hub(folder)


def _is_unpacked_archive(folder: Path) -> bool:
    for split in (folder / "train", folder / "test"):
        if {child.name for child in split.glob("[!.]*/")} - {"unsup"} != {"neg", "pos"}:
            return False
        first = next(split.glob("pos/[!.]*"), split)
        if not re.fullmatch(r"\d+_\d+\.txt", first.name):  # ID_RATING
            return False
    return True


def _is_copy_of_hub(folder: Path) -> bool:
    """The whole corpus, or a part of it with the hub's paths, columns and classes."""
    shards = {split: _shards(folder, split) for split in ROWS}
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
        return in_place  # loading it will name the damage
    try:
        on_card = {} if sizes == ROWS else choose_subset(folder, None, []).class_names
    except NeedsSetting:  # it has several subsets
        return False
    names = (first.class_names | on_card).get("label", SENTIMENTS)
    return set(labels) <= {0, 1} and names in (SENTIMENTS, ["neg", "pos"])


def is_imdb(name: str) -> bool:
    return name == REPO or is_imdb_folder(Path(name))


def load_imdb(folder: Path | None, with_unlabeled: bool) -> Corpus:
    """From the hub if `folder` is None."""
    train, test = _read_split(folder, "train"), _read_split(folder, "test")
    unlabeled = _read_split(folder, "unsupervised").texts if with_unlabeled else []
    for split, rows in (("train", train), ("test", test)):
        if set(np.unique(rows.targets)) != {0, 1}:
            raise UserError(f"The {split} split in {folder} lacks IMDB's labels 0 and 1. {REMEDY}")
    return Corpus(NAME, SENTIMENTS, train, test, unlabeled)


def _read_split(folder: Path | None, split: str) -> Rows:
    if folder is None:
        return _read_parquet([_download(split)])
    if shards := _shards(folder, split):
        return _read_parquet(shards)
    if split == "unsupervised":
        return _read_reviews({-1: folder / "train" / "unsup"})
    return _read_reviews({0: folder / split / "neg", 1: folder / split / "pos"})


def _shards(folder: Path, split: str) -> list[Path]:
    pattern = f"{split}-*.parquet"
    return sorted(folder.glob(f"plain_text/{pattern}")) or sorted(folder.glob(pattern))


def _download(split: str) -> Path:
    filename = f"plain_text/{split}-00000-of-00001.parquet"
    cached = try_to_load_from_cache(REPO, filename, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    with downloading(REPO, REMEDY):
        return Path(hf_hub_download(REPO, filename, repo_type="dataset"))


def _read_parquet(shards: list[Path]) -> Rows:
    texts: list[str] = []
    targets: list[int] = []
    for shard in shards:
        try:
            table = pq.ParquetFile(shard).read()
            texts += table["text"].to_pylist()
            targets += table["label"].to_pylist()
        except (pa.ArrowException, KeyError) as error:
            raise UserError(f"{shard} is damaged, or is not IMDB: {error}") from error
    return Rows(texts, np.array(targets, dtype=np.int64))


def _read_reviews(folders: dict[int, Path]) -> Rows:
    texts, targets = [], []
    for target, folder in folders.items():
        # Files are named ID_RATING.txt, and neighbouring ids review the same film.
        for file in sorted(folder.glob("[!.]*.txt"), key=lambda f: f.name.split("_")[0].zfill(9)):
            try:
                texts.append(file.read_text(encoding="utf-8"))
            except UnicodeDecodeError as error:
                raise UserError(f"{file} is not UTF-8 text, as IMDB's files are.") from error
            targets.append(target)
    return Rows(texts, np.array(targets, dtype=np.int64))
