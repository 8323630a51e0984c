"""Functions that changed a config in place, or read its task."""

from collections.abc import Collection, Iterable
from pathlib import Path

from sentilab.config import Config, inherited
from sentilab.data.tokens import TextTokenizer
from sentilab.runs.folder import RunFolder
from sentilab.tasks import get_task


def inherit(config: Config, typed: Collection[str]) -> None:
    run = RunFolder(Path(str(config.init_from)))
    vars(config).update(vars(inherited(config, run.read_finished().config, str(run), typed)))


def build_encoder(config: Config, texts: Iterable[str]) -> TextTokenizer:
    return get_task(config.task).tokenizer(config, list(texts))
