"""Files from the Hugging Face hub."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from sentilab.errors import UserError

log = logging.getLogger(__name__)
NO_MODEL = "Check the name and your connection, or name a folder that holds the model."
BUSY = 429, 500, 502, 503, 504
# The hub's cache notes a missing file only if the hub itself, and no mirror, has said so.
_missing: set[tuple[str, str | None, str]] = set()


class HubIsBusy(UserError):
    """The hub answers, but has no time. Going on without it would give another model next time."""


def is_busy(error: BaseException | None) -> bool:
    """Return whether the hub answered with "too many requests" or with a fault of its own."""
    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__
    return isinstance(error, HfHubHTTPError) and error.response.status_code in BUSY


@contextmanager
def downloading(repo: str, remedy: str) -> Iterator[None]:
    """Any failure within the block becomes one message, in place of two for each retry."""
    client_log = logging.getLogger("huggingface_hub.utils._http")
    client_log.addFilter(_is_not_about_a_retry)
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the clients' errors share no narrower base class
        raise (HubIsBusy if is_busy(error) else UserError)(
            f"Could not get {repo} from the Hugging Face hub: {_cause(error)}\n{remedy}"
        ) from error
    finally:
        client_log.removeFilter(_is_not_about_a_retry)


def _is_not_about_a_retry(record: logging.LogRecord) -> bool:
    return not any(words in record.getMessage() for words in ("thrown while", "Retrying in"))


def model_file(repo: str, revision: str | None, filename: str, optional: bool) -> Path | None:
    """None if there is no such file, or if it is `optional` and the hub is out of reach.

    The hub's cache holds whole files only, and is asked first.
    """
    with downloading(repo, NO_MODEL):
        if (cached := try_to_load_from_cache(repo, filename, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        if (repo, revision, filename) in _missing:
            return None
        try:
            return Path(hf_hub_download(repo, filename, revision=revision))
        except RemoteEntryNotFoundError:
            pass
        except LocalEntryNotFoundError as error:
            reason = error.__cause__
            if not (isinstance(reason, HfHubHTTPError) and reason.response.status_code == 404):
                if not optional:
                    raise
                log.warning(
                    "The hub is out of reach, so %s is taken to have no %s.", repo, filename
                )
    _missing.add((repo, revision, filename))
    return None


def _cause(error: BaseException) -> str:
    """In the hub's own words, where it gave any."""
    if isinstance(error, LocalEntryNotFoundError):  # which says the same of every failure
        error = error.__cause__ or error
    said = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
    said = " ".join(said.split())[:300].rstrip(".") or type(error).__name__
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, GatedRepoError):
        return f"it is gated ({said}). Ask for access on its page, and {log_in}."
    if isinstance(error, RepositoryNotFoundError):
        return f"it does not exist, or is private ({said}). Check the name, or {log_in}."
    return f"{said}."
