"""This module loads a tokenizer from the Hugging Face hub, from a folder or from the cache."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from tokenizers import (
    Tokenizer,
)

from sentilab.data.corpus import digest
from sentilab.data.hub import explain_download_errors, is_busy, model_file
from sentilab.errors import UserError
from sentilab.utils.files import cache_folder, keep_in_cache

FILE = "tokenizer.json"
SETTINGS_FILES = "config.json", "tokenizer_config.json"  # They name the tokenizer's class.
REMEDY = (
    "Set tokenizer.name to a folder that holds it, or use tokenizer=trained. "
    "With that and IMDB_PATH, or with `train experiment=demo`, nothing is downloaded."
)


def load_pretrained(name: str) -> Tokenizer:
    """Return the tokenizer that a hub id, a folder or the path of a tokenizer.json names."""
    if not Path(name).exists():
        # Our own copy spares later runs the import of transformers, which takes seconds.
        return load_or_make([name], lambda: _download_tokenizer(name))
    file = Path(name) if Path(name).is_file() else Path(name, FILE)
    try:
        return Tokenizer.from_file(str(file)) if file.exists() else _auto_tokenizer(name, True)
    except Exception as error:  # The tokenizers library raises a bare Exception.
        raise UserError(f"{name} holds no readable tokenizer: {error}") from error


def _download_tokenizer(name: str) -> Tokenizer:
    """Download and load the tokenizer with this hub id."""
    if name.count("/") > 1 or name.startswith(("/", ".")):
        raise UserError(f"tokenizer.name={name} is neither a hub id nor an existing path.")
    with explain_download_errors(name, REMEDY):
        return _auto_tokenizer(name, local_files_only=_fetch_tokenizer_files(name))


def _fetch_tokenizer_files(name: str) -> bool:
    """Put a tokenizer's files into the hub's cache, and return whether it has a tokenizer.json.

    AutoTokenizer could fetch the files itself, but it retries for minutes while the hub is down. It
    also asks for a list of the repository's files, which some mirrors do not serve.
    """
    if (cached := try_to_load_from_cache(name, FILE)) is not None:
        return isinstance(cached, str)
    try:  # Unlike a download, this request gives up at once when there is no connection.
        get_hf_file_metadata(hf_hub_url(name, FILE))
    except HfHubHTTPError as error:
        if error.response.status_code != 404 and not is_busy(error):  # The downloads will retry.
            raise
    for settings in SETTINGS_FILES:
        model_file(name, None, settings, optional=False)
    return model_file(name, None, FILE, optional=False) is not None


def _auto_tokenizer(name: str, local_files_only: bool) -> Tokenizer:
    """Load a tokenizer with transformers' AutoTokenizer, and return the Tokenizer inside it."""
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(
        name, local_files_only=local_files_only, trust_remote_code=False
    )
    return loaded.backend_tokenizer


def load_or_make(key: list[str], make: Callable[[], Tokenizer]) -> Tokenizer:
    """Return the tokenizer that is cached under `key`, or call `make` and cache its result."""
    copy = cache_folder() / "tokenizers" / f"{digest(key)}.json"
    # The tokenizers library raises a bare Exception for a missing or damaged file.
    with suppress(Exception):
        return Tokenizer.from_file(str(copy))
    keep_in_cache(copy, stored := make().to_str())
    return Tokenizer.from_str(stored)
