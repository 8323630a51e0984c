"""Files from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from sentilab.errors import UserError

NO_MODEL = "Check the name and your connection, or name a folder that holds the model."


@contextmanager
def downloading(repo: str, remedy: str) -> Iterator[None]:
    """Any failure within the block becomes one message."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the clients' errors share no narrower base class
        raise UserError(
            f"Could not get {repo} from the Hugging Face hub: {_cause(error)}\n{remedy}"
        ) from error


def model_file(repo: str, revision: str | None, filename: str) -> Path | None:
    """None if there is no such file. The hub's cache holds whole files only, and is asked first."""
    if (cached := try_to_load_from_cache(repo, filename, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    with downloading(repo, NO_MODEL):
        try:
            return Path(hf_hub_download(repo, filename, revision=revision))
        except RemoteEntryNotFoundError:
            return None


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
