"""A new file is read by the columns that the model was trained on, where it has them."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from sentilab.config import DataConfig, FileOptions
from sentilab.data.layout import split_files
from sentilab.data.named_splits import local_path
from sentilab.data.paths import names_in
from sentilab.data.selection import Selection, select
from sentilab.data.sources import read_splits, training_rows
from sentilab.data.tables.columns import Columns
from sentilab.data.tables.formats import open_table
from sentilab.errors import NeedsSetting, UserError
from sentilab.runs.outputs import training_data

Options = TypeVar("Options", bound=FileOptions)


def with_trained_columns(options: Options, data: Path, model: Path) -> Options:
    """Those that the user named for training. A column's number says nothing of another file."""
    named = {
        key: name
        for trained in training_data(model)[:1]
        for key in ("text_column", "label_column")
        if getattr(options, key) is None
        and (name := getattr(trained, key))
        and not name.replace("+", "").isdecimal()
    }
    if options.label_form and options.label_separator is None:
        separators = [trained.label_separator for trained in training_data(model)]
        options = replace(options, label_separator=next(iter(separators), None))
    if not named:
        return options
    with suppress(UserError):  # reading it will name the fault
        subset = options.subset if isinstance(options, DataConfig) else None
        if (file := local_path(str(data), subset)).is_dir():
            file = next(chain(*split_files(file, subset).values()), file)
        columns = Columns(open_table(file, options))
        return replace(options, **{key: name for key, name in named.items() if columns.find(name)})
    return options


def check_label_column(options: FileOptions, file: Path, model: Path) -> None:
    """A file without the training file's label column must not be scored on some other flag."""
    try:
        chosen = select(open_table(file, options), options)
    except UserError:  # reading it will name the fault
        return
    trained = training_data(model)[:1] if chosen.guessed and chosen.table.has_header else []
    like, name = next(map(chosen_in_training, trained), None), chosen.labels[0].name
    if like and name in like.table.columns and name not in (field.name for field in like.labels):
        raise NeedsSetting(
            f"{file} seems to have no labels: in training they were in {like.labels[0].name!r}, "
            f"not in {name!r}. To label its texts, use predict --input.",
            "label_column",
            name,
            or_else=True,
        )


def chosen_in_training(config: DataConfig) -> Selection | None:
    if config.path is not None and all(Path(name).exists() for name in names_in(config.path)):
        with suppress(UserError):  # the data may have changed
            return training_rows(read_splits(config.path, config, config.subset)).selection
    return None
