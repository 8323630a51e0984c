"""This module stores a run's answers, its worst mistakes and the texts that it has seen."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from sentilab.data.seen import SeenTexts
from sentilab.runs.formats import add_version, as_npz, open_stored_json, open_stored_npz
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import EXAMPLES, Answers
from sentilab.utils.files import write_atomically
from sentilab.utils.text import count_words

SEEN = "seen_texts.npz"  # This file is in the model folder, but prediction does not need it.
WORST = 20  # This many mistakes are kept, besides examples of each pair of confused classes.
SHORT_TEXT_LENGTH = (
    50  # The text closest to this many characters is kept too, for the attention maps.
)
LONGEST = 40_000  # A text of more characters than this is cut down to its start and its end.


def write_answers(path: Path, answers: Answers) -> None:
    """Write a model's answers on a split to an .npz file, with float32 probabilities."""
    arrays = vars(answers) | {"probabilities": answers.probabilities.astype("float32")}
    write_atomically(path, as_npz("answers", arrays))


def read_answers(path: Path, task: str) -> Answers:
    """Return the answers in an .npz file, as the type of Answers that the named task uses."""
    with open_stored_npz("answers", path) as stored:
        arrays = stored | {"probabilities": stored["probabilities"].astype(float)}
        return labelled_task(task).answers_type(**arrays)


def seen_as_bytes(seen: SeenTexts) -> bytes:
    """Return a record of seen texts as the bytes of an .npz file."""
    return as_npz("seen", vars(seen))


def read_seen(path: Path) -> SeenTexts:
    """Return the record of seen texts in an .npz file."""
    with open_stored_npz("seen", path) as stored:
        return replace(SeenTexts(**stored), complete=bool(stored["complete"]))


@dataclass
class KeptMistakes:
    """This class holds a few test texts, so that a run's report does not need the data file."""

    texts: dict[int, str]  # The keys are test rows, counted from 0.
    words: list[int]  # This is the number of words in every test text.

    @classmethod
    def from_answers(cls, answers: Answers, texts: list[str]) -> "KeptMistakes":
        """Choose the test texts to keep for the report, and count the words of every test text.

        The kept texts are the worst mistakes, examples of each confused pair of classes, and one
        short text for the attention maps.
        """
        examples = [row for rows in answers.confused_pairs() for row in rows[:EXAMPLES]]
        short = min(range(len(texts)), key=lambda row: abs(len(texts[row]) - SHORT_TEXT_LENGTH))
        rows = [*answers.wrong_rows()[:WORST], *examples, short]
        kept = {int(row): _shorten(texts[row]) for row in rows}
        return cls(kept, [*map(count_words, texts)])

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(add_version("mistakes", vars(self))))

    @classmethod
    def read(cls, path: Path) -> "KeptMistakes":
        with open_stored_json("mistakes", path) as stored:
            return cls({int(row): text for row, text in stored["texts"].items()}, stored["words"])


def _shorten(text: str) -> str:
    """Return the text, or only its start and its end if it is longer than LONGEST."""
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} […] {text[-LONGEST // 2 :]}"
