"""Files from the Hugging Face hub, after a quick check that it will serve them.

The hub's own clients retry for most of a minute before they give up.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlparse

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from sentilab.errors import UserError

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 4
LARGE = 10_000_000  # bytes
NO_MODEL = "Check the name and your connection, or name a folder that holds the model."


@contextmanager
def downloading(repo: str, repo_type: str, filename: str, remedy: str) -> Iterator[None]:
    """Ask for `filename` once, then run the block. Any failure becomes one message."""
    with _explaining(repo, remedy):
        url = hf_hub_url(repo, filename, repo_type=repo_type)
        try:
            location = get_hf_file_metadata(url, timeout=PATIENCE_SECONDS).location
        except EntryNotFoundError:
            location = url  # the repository answers, which is all that matters here
        # Large files lie on another host, which gets no token, and which a firewall may block.
        if urlparse(location).netloc != urlparse(url).netloc:
            with suppress(RepositoryNotFoundError):  # another of the hub's own hosts wants one
                get_hf_file_metadata(location, token=False, timeout=PATIENCE_SECONDS)
        yield


def model_file(repo: str, revision: str | None, filename: str) -> Path | None:
    """None if there is no such file. The hub's cache holds whole files only, and is asked first."""
    if (cached := try_to_load_from_cache(repo, filename, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    first = filename == "config.json"  # once that has come, the hub is worth waiting for
    with _explaining(repo, NO_MODEL):
        url = hf_hub_url(repo, filename, revision=revision)
        with suppress(EntryNotFoundError):  # the download notes that in the cache
            try:
                about = get_hf_file_metadata(url, timeout=PATIENCE_SECONDS if first else 60)
            except HfHubHTTPError as error:  # a mirror may not say what it is that it lacks
                if type(error) is HfHubHTTPError and error.response.status_code == 404:
                    return None
                raise
            if (size := about.size or 0) > LARGE:
                log.info("Downloading %s of %s: %s MB.", filename, repo, f"{size / 1e6:,.0f}")
        with suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(repo, filename, revision=revision))
    return None


@contextmanager
def _explaining(repo: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the clients' errors share no narrower base class
        raise UserError(
            f"Could not get {repo} from the Hugging Face hub: {_cause(error)}\n{remedy}"
        ) from error


def _cause(error: Exception) -> str:
    """In the hub's own words, where it gave any."""
    said = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
    said = " ".join(said.split())[:300].rstrip(".") or type(error).__name__
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, GatedRepoError):
        return f"it is gated ({said}). Ask for access on its page, and {log_in}."
    if isinstance(error, RepositoryNotFoundError):
        return f"it does not exist, or is private ({said}). Check the name, or {log_in}."
    return f"{said}."
