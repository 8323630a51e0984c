"""Readers turn a user's files, folders and hub data sets into a corpus of labelled rows.

`tables/` parses a file into cells. The other modules find the texts and labels among those cells.
"""

from collections.abc import Sequence

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus


def read_corpus(
    config: DataConfig, need_labels: bool = True, known_labels: Sequence[str] = ()
) -> Corpus:
    """Return the corpus that a data config names.

    If `need_labels` is false, the data may be plain text without labels. `known_labels` are the
    classes of the parent run, when training continues from an earlier model.
    """
    # The import is deferred, since an export predicts without the libraries that parse files.
    from sentilab.readers import loading

    if need_labels:
        return loading.load_corpus(config, known_labels)
    return loading.load_text_corpus(config)
