"""Which source a config means."""

from pathlib import Path

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus
from sentilab.data.demo import load_demo
from sentilab.data.imdb import is_imdb_folder, load_imdb
from sentilab.errors import UserError


def load_corpus(config: DataConfig) -> Corpus:
    if config.path is None:
        if config.source == "demo":
            return load_demo(config.seed)
        return load_imdb(None, config.unlabeled)
    if not is_imdb_folder(Path(config.path)):
        raise UserError(f"{config.path} is not a folder that holds IMDB.")
    return load_imdb(Path(config.path), config.unlabeled)
