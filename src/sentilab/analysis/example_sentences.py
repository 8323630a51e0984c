"""This module reads what runs on IMDB have predicted for the tutorial's three example sentences.

The *third sentence* is the mixed review "It was okay, but the ending was a bit disappointing." Its
right label is negative.
"""

from collections import defaultdict

from sentilab.data.imdb import TUTORIAL_SENTENCES
from sentilab.data.labels import label_key
from sentilab.runs.result import Result

THIRD_SENTENCE = TUTORIAL_SENTENCES[2]


def sentence_probabilities(results: list[Result], label: str) -> dict[str, list[float]]:
    """Map each example sentence to the probabilities that the runs give it for `label`.

    A run may spell the label differently, as a published classifier's "NEGATIVE" does.
    """
    found = defaultdict(list)
    for answer in (answer for result in results for answer in result.sentences):
        for name, probability in answer["probabilities"].items():
            if label_key(name) == label:
                found[answer["text"]].append(probability)
    return dict(found)
