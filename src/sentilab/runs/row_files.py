"""What a run keeps about its rows: its answers, its worst mistakes, and the texts it has seen."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from sentilab.data.seen import SeenTexts
from sentilab.runs.formats import as_npz, reading_json, reading_npz, versioned
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import EXAMPLES, Answers
from sentilab.utils.files import write_atomically
from sentilab.utils.text import count_words

SEEN = "seen_texts.npz"  # in the model folder; prediction does without it
WORST = 20  # mistakes that are kept, beside examples of each confused pair
TYPICAL = 50  # The text whose length is closest to this is kept too, for the attention maps.
LONGEST = 40_000  # characters: a longer text keeps its two ends


def write_answers(path: Path, answers: Answers) -> None:
    arrays = vars(answers) | {"probabilities": answers.probabilities.astype("float32")}
    write_atomically(path, as_npz("answers", arrays))


def read_answers(path: Path, task: str) -> Answers:
    with reading_npz("answers", path) as stored:
        arrays = stored | {"probabilities": stored["probabilities"].astype(float)}
        return labelled_task(task).answers_type(**arrays)


def seen_as_bytes(seen: SeenTexts) -> bytes:
    return as_npz("seen", vars(seen))


def read_seen(path: Path) -> SeenTexts:
    with reading_npz("seen", path) as stored:
        return replace(SeenTexts(**stored), complete=bool(stored["complete"]))


@dataclass
class KeptMistakes:
    """A few test texts, so that a run's report does not depend on the data file."""

    texts: dict[int, str]  # by test row, from 0
    words: list[int]  # the length of every test text

    @classmethod
    def of(cls, answers: Answers, texts: list[str]) -> "KeptMistakes":
        examples = [row for rows in answers.confused_pairs() for row in rows[:EXAMPLES]]
        short = min(range(len(texts)), key=lambda row: abs(len(texts[row]) - TYPICAL))
        rows = [*answers.wrong_rows()[:WORST], *examples, short]
        kept = {int(row): _ends(texts[row]) for row in rows}
        return cls(kept, [*map(count_words, texts)])

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(versioned("mistakes", vars(self))))

    @classmethod
    def read(cls, path: Path) -> "KeptMistakes":
        with reading_json("mistakes", path) as stored:
            return cls({int(row): text for row, text in stored["texts"].items()}, stored["words"])


def _ends(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} […] {text[-LONGEST // 2 :]}"
