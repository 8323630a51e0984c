"""Data sets with named splits: a folder of files, here or on the hub.

The datasets library says which files make a split. Our readers then read them, because its CSV
loader can lose rows without a word.
"""

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCard, snapshot_download

from sentilab.data.corpus import digest
from sentilab.data.hub import downloading
from sentilab.data.tables.formats import READERS
from sentilab.data.tables.table import format_of
from sentilab.errors import NeedsSetting, UserError
from sentilab.utils.files import cache_folder

CARD = "README.md"
Patterns = dict[str, list[str]]  # by split


def could_be_hub_id(name: str) -> bool:
    shaped = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name, re.ASCII) is not None
    return shaped and format_of(Path(name)) not in READERS and not Path(name).parent.exists()


def local_path(name: str, subset: str | None) -> Path:
    """The path itself, or the downloaded copy of a hub data set."""
    is_remote = not Path(name).exists() and could_be_hub_id(name)
    return download_dataset(name, subset) if is_remote else Path(name)


def download_dataset(name: str, subset: str | None) -> Path:
    folder = cache_folder() / "datasets" / digest([name, subset or ""])
    complete = folder / ".complete"
    if not complete.exists():
        remedy = f"There is no file or folder {name} either. Check data.path."
        options: dict[str, Any] = {"repo_type": "dataset", "local_dir": folder}
        with downloading(name, "dataset", CARD, remedy):
            snapshot_download(name, allow_patterns=CARD, **options)
            listed = _listed_in_card(folder, subset)
            wanted = [p for patterns in listed.values() for p in patterns]
            known = [f"*.{ending}{zipped}" for ending in READERS for zipped in ("", ".gz")]
            snapshot_download(name, allow_patterns=wanted or known, **options)
        complete.touch()
    return folder


def split_files(folder: Path, subset: str | None) -> dict[str, list[Path]]:
    """Each split's files: those that the card lists, or those with the split in their name."""
    if listed := _listed_in_card(folder, subset):
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {
            split: [
                f
                for f in files
                if any(fnmatch(f.relative_to(folder).as_posix(), p) for p in patterns)
            ]
            for split, patterns in listed.items()
        }
    from datasets.data_files import SPLIT_KEYWORDS

    files = sorted(f for f in [*folder.glob("[!.]*"), *folder.glob("data/[!.]*")] if f.is_file())
    files = [file for file in files if format_of(file) in READERS]
    by_split = {
        str(split): [f for f in files if set(re.split("[^a-z]", f.name.lower())) & set(keywords)]
        for split, keywords in SPLIT_KEYWORDS.items()
    }
    return by_split if by_split["train"] or len(files) != 1 else {"train": files}


def _listed_in_card(folder: Path, subset: str | None) -> Patterns:
    if not (folder / CARD).exists():
        return {}
    try:
        configs = DatasetCard.load(folder / CARD).data.get("configs") or []
    except ValueError as error:
        raise UserError(f"{folder / CARD} has a damaged header: {error}") from None
    by_name = {config["config_name"]: config for config in configs}
    if not by_name:
        return {}
    defaults = [
        n for n in by_name if n == "default" or by_name[n].get("default") or len(by_name) == 1
    ]
    name = subset or next(iter(defaults), None)
    if name not in by_name:
        problem = f"This data set has the subsets {', '.join(by_name)}."
        raise NeedsSetting(problem, "subset", next(iter(by_name)))
    patterns: Patterns = {}
    for entry in _as_list(by_name[name].get("data_files", [])):
        entry = entry if isinstance(entry, dict) else {"split": "train", "path": entry}
        patterns.setdefault(entry["split"], []).extend(_as_list(entry["path"]))
    return patterns


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
