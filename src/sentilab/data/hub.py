"""A quick check that the Hugging Face hub will serve a file.

The hub's own clients retry for most of a minute before they give up.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError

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
        if location != url:  # large files lie on another host, which a firewall may block alone
            get_hf_file_metadata(location, token=False, timeout=PATIENCE_SECONDS)
        yield
    except UserError:
        raise
    except Exception as error:  # the clients' errors share no narrower base class
        cause = next(iter(str(error).strip().splitlines()), "") or type(error).__name__
        raise UserError(
            f"Could not get {repo} from the Hugging Face hub ({cause[:160]}).\n{remedy}"
        ) from error
