"""IMDB is the Large Movie Review Dataset (Maas et al. 2011). It loads from the hub or a folder."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from sentilab.data.corpus import SENTIMENTS, Corpus, Rows
from sentilab.data.hub import explain_download_errors
from sentilab.errors import UserError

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


def load_imdb(source: str | Path | None = None, with_unlabeled: bool = False) -> Corpus:
    """Return IMDB's training and test reviews, and on request its unlabeled reviews.

    `source` is a folder, or the hub id "stanfordnlp/imdb". Without it, the reviews come from the
    folder that IMDB_PATH names, or from the hub if that variable is not set.
    """
    source = source or local_folder() or REPO
    folder = None if source == REPO else Path(source)
    train, test = _read_split(folder, "train"), _read_split(folder, "test")
    unlabeled = _read_split(folder, "unsupervised").texts if with_unlabeled else []
    if not (train or test):
        raise not_imdb_error(source)
    for split, rows in (("train", train), ("test", test)):
        if set(np.unique(rows.targets)) != {0, 1}:
            raise UserError(f"The {split} split in {source} lacks IMDB's labels 0 and 1. {REMEDY}")
    # Neighbouring rows often review the same film, and the test rows are of other films.
    corpus = Corpus(NAME, SENTIMENTS, train, test, unlabeled, neighbours_are_alike=True)
    # The tutorial samples without stratifying, so doing the same gives the same rows.
    return replace(corpus, is_stratified=False, example_texts=TUTORIAL_SENTENCES)


def local_folder() -> Path | None:
    """Return the folder that the environment variable IMDB_PATH names, if it is set."""
    name = os.environ.get("IMDB_PATH")
    return Path(name).expanduser() if name else None


def not_imdb_error(folder: str | Path) -> UserError:
    """Return the error for a folder that should hold IMDB and does not."""
    name = f"IMDB_PATH={folder}" if folder == local_folder() else folder
    return UserError(
        f"{name} does not hold IMDB. It needs the hub's plain_text/*.parquet files, "
        "or an unpacked aclImdb folder."
    )


def parquet_files(folder: Path, split: str) -> list[Path]:
    """Return one split's files, in a folder that is a copy of the hub's repository."""
    pattern = f"{split}-*.parquet"
    return sorted(folder.glob(f"plain_text/{pattern}")) or sorted(folder.glob(pattern))


def _read_split(folder: Path | None, split: str) -> Rows:
    """Return one split's reviews from a folder, or from the hub if `folder` is None."""
    files = parquet_files(folder, split) if folder else [_download(split)]
    if files or folder is None:
        return _load_with_datasets(files)
    if split == "unsupervised":
        return _read_text_files({-1: folder / "train" / "unsup"})
    return _read_text_files({0: folder / split / "neg", 1: folder / split / "pos"})


def _download(split: str) -> Path:
    """Return the path of a split's file in the hub's cache, and download the file if needed.

    Given the hub id, `load_dataset` would ask the hub on every run, even if the files are cached.
    """
    filename = f"plain_text/{split}-00000-of-00001.parquet"
    cached = try_to_load_from_cache(REPO, filename, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    with explain_download_errors(REPO, REMEDY):
        return Path(hf_hub_download(REPO, filename, repo_type="dataset"))


def _load_with_datasets(files: list[Path]) -> Rows:
    """Return the reviews and labels in some Parquet files."""
    import datasets  # The import is slow, and predicting never needs it.

    names = [glob.escape(str(file.absolute())) for file in files]
    # The library works in a scratch folder, since its copy of the rows takes under a second to
    # make. Naming that folder, and not "parquet", also keeps it from contacting the hub.
    with tempfile.TemporaryDirectory() as scratch, _hide_progress_bars():
        try:
            reviews = datasets.load_dataset(
                scratch, data_files=names, split="train", cache_dir=scratch, keep_in_memory=True
            ).to_dict()
            return Rows(reviews["text"], np.array(reviews["label"], dtype=np.int64))
        except (datasets.exceptions.DatasetsError, ValueError, KeyError) as error:
            cause = error.__cause__ or error
            raise UserError(f"{files[0]} is damaged, or is not IMDB: {cause}") from error


@contextmanager
def _hide_progress_bars() -> Iterator[None]:
    """Hide the progress bars of the datasets library within the block."""
    import datasets

    were_shown = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if were_shown:
            datasets.enable_progress_bars()


def _read_text_files(folders: dict[int, Path]) -> Rows:
    """Return the reviews of the original archive, which has a folder for each label."""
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
