"""The Large Movie Review Dataset (Maas et al. 2011), from the hub or a folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from sentilab.data.corpus import SENTIMENTS, Corpus, Rows
from sentilab.data.hub import downloading
from sentilab.errors import UserError

NAME = "IMDB"
REPO = "stanfordnlp/imdb"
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
    in_archive_layout = all(
        (folder / split / label).is_dir() for split in ("train", "test") for label in ("neg", "pos")
    )
    return in_archive_layout or all(_shards(folder, split) for split in ("train", "unsupervised"))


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
    with downloading(REPO, "dataset", filename, REMEDY):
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
