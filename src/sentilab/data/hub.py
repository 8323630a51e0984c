"""A quick check that the Hugging Face hub will serve a file.

The hub's own clients retry for most of a minute before they give up.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlparse

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, RepositoryNotFoundError

from sentilab.errors import UserError

PATIENCE_SECONDS = 4


@contextmanager
def downloading(repo: str, repo_type: str, filename: str, remedy: str) -> Iterator[None]:
    """Ask for `filename` once, then run the block. Any failure becomes one message."""
    try:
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
