"""This module downloads files from the Hugging Face hub, and explains any failure to the user."""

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
BUSY = 429, 500, 502, 503, 504  # These HTTP status codes mean that a later attempt may succeed.
# This set remembers files that do not exist. The hub's own cache does so only if the answer came
# from the hub itself, and not from a mirror.
_missing: set[tuple[str, str | None, str]] = set()


class HubIsBusy(UserError):
    """The hub is reachable, but is overloaded or limits the rate of requests.

    Callers must not fall back to an offline choice, or the same command would give a different
    model next time.
    """


def is_busy(error: BaseException | None) -> bool:
    """Return whether the hub answered with "too many requests" or with a fault of its own."""
    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__
    return isinstance(error, HfHubHTTPError) and error.response.status_code in BUSY


@contextmanager
def explain_download_errors(repo: str, remedy: str) -> Iterator[None]:
    """Turn any failure within the block into one UserError that ends with `remedy`.

    The hub client's own log messages, of which there are two for each retry, are hidden.
    """
    client_log = logging.getLogger("huggingface_hub.utils._http")
    client_log.addFilter(_is_not_about_a_retry)
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The HTTP clients' errors share no narrower base class.
        raise (HubIsBusy if is_busy(error) else UserError)(
            f"Could not get {repo} from the Hugging Face hub: {_cause(error)}\n{remedy}"
        ) from error
    finally:
        client_log.removeFilter(_is_not_about_a_retry)


def _is_not_about_a_retry(record: logging.LogRecord) -> bool:
    return not any(words in record.getMessage() for words in ("thrown while", "Retrying in"))


def model_file(repo: str, revision: str | None, filename: str, optional: bool) -> Path | None:
    """Return the local path of a file in a hub repository, and download the file if needed.

    The result is None if the repository has no such file, or if the file is `optional` and the hub
    cannot be reached. The hub's cache is checked first, and never holds a partial file.
    """
    with explain_download_errors(repo, NO_MODEL):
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
    """Return the reason for a failed download, with the hub's own message if it sent one."""
    # This error has the same message for every failure, so its cause is used.
    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error
    said = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
    said = " ".join(said.split())[:300].rstrip(".") or type(error).__name__
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, GatedRepoError):
        return f"it is gated ({said}). Ask for access on its page, and {log_in}."
    if isinstance(error, RepositoryNotFoundError):
        return f"it does not exist, or is private ({said}). Check the name, or {log_in}."
    return f"{said}."
