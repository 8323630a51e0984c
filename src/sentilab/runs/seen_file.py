"""The file that holds the hashes of the texts that a model has seen."""

import io
from pathlib import Path

import numpy as np

from sentilab.data.seen import SeenTexts
from sentilab.runs.formats import check_archive, check_version, reading

FORMAT_VERSION = 1
SEEN = "seen_texts.npz"  # in the model folder; prediction does without it


def seen_as_bytes(seen: SeenTexts) -> bytes:
    np.savez(buffer := io.BytesIO(), format_version=FORMAT_VERSION, **vars(seen))
    return buffer.getvalue()


def read_seen(path: Path) -> SeenTexts:
    with reading(path):
        check_archive(path)
        with np.load(path) as stored:
            check_version(stored, FORMAT_VERSION, path)
            return SeenTexts(stored["hashes"], stored["roles"], bool(stored["complete"]))
