"""This module finds the subsets and splits of a data set, in a local folder or on the hub.

The datasets library finds the subsets, the splits, their files and the class names. Our own readers
then read those files, because the library's CSV loader can silently lose rows.

A *card* is a data set's README.md, whose YAML header may list its subsets. The library calls a
subset a *config*.
"""

import glob
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import DatasetCard, list_repo_files, snapshot_download
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from sentilab.data.corpus import digest
from sentilab.data.hub import HubIsBusy, explain_download_errors
from sentilab.errors import UserError
from sentilab.readers.paths import files_in
from sentilab.readers.tables.archives import ARCHIVE_FORMATS, unpack_if_archive
from sentilab.readers.tables.formats import READERS
from sentilab.readers.tables.table import format_of
from sentilab.utils.files import cache_folder
from sentilab.utils.needs_setting import NeedsSetting

log = logging.getLogger(__name__)
CARD, OLD_CARD = "README.md", "dataset_infos.json"
Patterns = dict[str, list[str]]  # This maps each split to the glob patterns of its files.


@dataclass
class Subset:
    """A Subset says where one subset's files are, and what its classes are called."""

    folder: str = ""
    # If there are no patterns, the files' names decide the splits.
    patterns: Patterns = field(default_factory=dict)
    # This maps a column of class numbers to the names of the classes.
    class_names: dict[str, list[str]] = field(default_factory=dict)


def could_be_hub_id(name: str) -> bool:
    """Return whether a name has the form "owner/name" and does not look like a local path."""
    shaped = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name, re.ASCII) is not None
    return shaped and not is_readable(name) and not Path(name).parent.exists()


def is_readable(name: str) -> bool:
    """Return whether a file name has the extension of a supported table or archive format."""
    return format_of(Path(name)) in (*READERS, *ARCHIVE_FORMATS)


def local_path(name: str, subset: str | None) -> Path:
    """Return a local path for the data, unpacking an archive or downloading a hub data set."""
    if not name.strip():
        raise UserError("The path of the data is empty. Name a file or a folder.")
    is_remote = not Path(name).exists() and could_be_hub_id(name)
    return download_dataset(name, subset) if is_remote else unpack_if_archive(Path(name))


def download_dataset(name: str, subset: str | None) -> Path:
    """Download a hub data set into sentilab's cache, and return its folder.

    If the hub is unreachable, a copy in the Hugging Face cache is used instead.
    """
    try:
        return _download_once(name, subset)
    except HubIsBusy:
        raise
    except UserError as error:
        if error.__cause__ is None:  # The hub has answered, and the fault is in the data set.
            raise
        with suppress(LocalEntryNotFoundError, HFValidationError):
            cached = snapshot_download(name, repo_type="dataset", local_files_only=True)
            if any(map(is_readable, files_in(Path(cached)))):
                log.warning(
                    "The hub did not send %s, so its files in the hub's cache are read.", name
                )
                return Path(cached)
        raise


def _download_once(name: str, subset: str | None) -> Path:
    """Return the cached folder of a subset's files, and download them if they are not there yet."""
    folder = cache_folder() / "datasets" / digest([name, subset or ""])
    complete = folder / ".downloaded"
    if not complete.exists():
        remedy = f"There is no file or folder {name} either."
        with explain_download_errors(name, remedy):
            names = list_repo_files(name, repo_type="dataset")
            _fetch(name, [card for card in (CARD, OLD_CARD) if card in names], folder)
            chosen = choose_subset(folder, subset, names)
            splits = assign_to_splits(names, chosen) if chosen.patterns else {}
            inside = [n for n in names if PurePosixPath(n).is_relative_to(chosen.folder)]
            wanted = [n for of_split in splits.values() for n in of_split] or [
                *filter(is_readable, inside)
            ]
            if not wanted:
                raise UserError(f"{name} holds no file in a supported format.")
            _fetch(name, wanted, folder)
        complete.touch()
    return folder


def _fetch(name: str, files: list[str], folder: Path) -> None:
    """Download some files of a hub data set, and raise ConnectionError if any does not arrive."""
    patterns = [*map(glob.escape, files)]
    snapshot_download(name, repo_type="dataset", allow_patterns=patterns, local_dir=folder)
    # If the hub is unreachable, the library may return the folder as it is without an error.
    for file in files:
        if not (folder / file).exists():
            raise ConnectionError(f"{file} did not arrive. Try again")


def choose_subset(folder: Path, subset: str | None, names: list[str]) -> Subset:
    """Return the subset with the given name, or the default subset if `subset` is None.

    The name is that of a config in the data set's card or, if the card has no configs, of a
    subfolder. `names` are the relative paths of the data set's files.
    """
    configs, default, features = _read_card(folder)
    name = subset or default
    if configs and name not in configs:
        problem = f"This data set has the subsets {', '.join(map(str, configs))}."
        raise NeedsSetting(problem, "subset", str(next(iter(configs))))
    described = features.get(name or "default")
    if described is None and len(features) == 1 and len(configs) <= 1:
        [described] = features.values()
    config = configs.get(name, {})
    columns = config.get("features") or described or {}
    # A column of lists describes its items in the attribute `feature`.
    kinds = {column: getattr(kind, "feature", kind) for column, kind in columns.items()}
    class_names = {column: kind.names for column, kind in kinds.items() if hasattr(kind, "names")}
    if configs:
        return Subset(config.get("data_dir") or "", config["patterns"], class_names)
    if subset and any(PurePosixPath(subset) in PurePosixPath(n).parents for n in names):
        return Subset(subset, {}, class_names)
    if subset and subset not in ("default", *features):
        subfolders = sorted({n.partition("/")[0] for n in names if "/" in n})
        remedy = "Leave the subset out"
        if subfolders:
            remedy += f", or name one of its folders: {', '.join(subfolders[:20])}"
        raise UserError(f"This data set has no subset {subset!r}. {remedy}.")
    return Subset("", {}, class_names)


def _read_card(folder: Path) -> tuple[dict[Any, Any], str | None, dict[str, Any]]:
    """Return a card's configs, the name of its default config, and each config's features."""
    if not (folder / OLD_CARD).is_file() and not _has_header(folder / CARD):
        return {}, None, {}
    from datasets.data_files import sanitize_patterns
    from datasets.info import DatasetInfosDict
    from datasets.utils.metadata import MetadataConfigs

    try:
        configs = MetadataConfigs()
        if _has_header(folder / CARD):
            configs = MetadataConfigs.from_dataset_card_data(DatasetCard.load(folder / CARD).data)
        for config in configs.values():
            config["patterns"] = sanitize_patterns(config.get("data_files") or {})
            listed = [pattern for of_split in config["patterns"].values() for pattern in of_split]
            for place in (config.get("data_dir") or "", *listed):
                if re.search(r"^[/\\]|:|(^|/)\.\.(/|$)", place):
                    raise ValueError(f"{place} lies outside the data set")
        infos = DatasetInfosDict.from_directory(folder)
        features = {name: info.features for name, info in infos.items()}
        return configs, configs.get_default_config_name(), features
    except Exception as error:
        # The library does not validate a card, so a malformed card can raise any error.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UserError(
            f"{folder / CARD} has a damaged header ({cause}). Mend it, or name a data file."
        ) from None


def _has_header(card: Path) -> bool:
    """Return whether a card exists and starts with a YAML header."""
    return card.is_file() and card.read_bytes().lstrip().startswith(b"---")


def assign_to_splits(names: list[str], subset: Subset) -> dict[str, list[str]]:
    """Return the file names of each split, by the subset's patterns or else by the names alone.

    The result is empty if there are no patterns and no name shows a split.
    """
    from datasets.data_files import DEFAULT_PATTERNS_ALL, get_data_patterns, resolve_pattern

    base = PurePosixPath(subset.folder)
    inside = [name for name in names if PurePosixPath(name).is_relative_to(base)]
    originals: dict[str, list[str]] = {}
    for name in inside:
        relative = str(PurePosixPath(name).relative_to(base))
        # The library recognises train.csv, but not Train.csv or data.train.
        if not subset.patterns:
            relative = relative.lower() if is_readable(relative) else f"{relative.lower()}.txt"
        originals.setdefault(relative, []).append(name)
    splits: dict[str, list[str]] = {}
    with _placeholder_folder(list(originals)) as root:
        patterns = subset.patterns or (get_data_patterns(str(root)) if originals else {})
        if not subset.patterns and patterns == DEFAULT_PATTERNS_ALL:
            return {}
        for split, own_patterns in patterns.items():
            found: dict[str, None] = {}
            for pattern in own_patterns:
                # A pattern may match nothing, or be an invalid glob.
                with suppress(FileNotFoundError, ValueError):
                    found |= dict.fromkeys(resolve_pattern(pattern, str(root)))
            if subset.patterns and not found:
                raise UserError(
                    f"The card lists {', '.join(own_patterns)} as the {split} split, but there "
                    f"is no such file. Mend {CARD}, or name a data file."
                )
            files = [n for f in found for n in originals[Path(f).relative_to(root).as_posix()]]
            files = [*filter(is_readable, files)] or files
            splits.setdefault(usual_split_name(str(split)), []).extend(sorted(files))
    return splits


@contextmanager
def _placeholder_folder(names: list[str]) -> Iterator[Path]:
    """Yield a temporary folder that holds an empty file for each name.

    The datasets library matches patterns against a real folder. With empty files, it can match the
    names of files that are not downloaded yet, and it sees no other files.
    """
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        yield root


def usual_split_name(name: str) -> str:
    """Return a split's standard name, such as "validation" for dev, val or valid."""
    from datasets.data_files import SPLIT_KEYWORDS

    return next((str(s) for s, words in SPLIT_KEYWORDS.items() if name.lower() in words), name)


def saved_splits(folder: Path) -> dict[str, list[Path]]:
    """Return each split's files in a folder that `save_to_disk` wrote, or {} for another folder."""
    is_single_split = (folder / "state.json").exists() and (folder / "dataset_info.json").exists()
    if not is_single_split and not (folder / "dataset_dict.json").exists():
        return {}
    from datasets import load_from_disk

    try:
        saved = load_from_disk(str(folder.resolve()), keep_in_memory=False)
    except Exception as error:  # The error may come from json, pyarrow or datasets.
        raise UserError(f"{folder} is a saved data set, but it is damaged ({error}).") from None
    return {
        usual_split_name(split): [Path(file["filename"]) for file in rows.cache_files]
        for split, rows in ({"train": saved} if is_single_split else saved).items()
    }
