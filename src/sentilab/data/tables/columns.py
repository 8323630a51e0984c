"""Which column holds the text, and which the label."""

from itertools import islice
from statistics import fmean
from typing import NoReturn

from sentilab.data.tables.header import SAMPLE_ROWS
from sentilab.data.tables.names import (
    ID_NAMES,
    LABEL_NAMES,
    RATING_NAMES,
    TEXT_NAMES,
    is_categorical,
    is_number,
    name_key,
)
from sentilab.data.tables.table import Table, cell_text
from sentilab.errors import NeedsSetting, UserError


class Columns:
    def __init__(self, table: Table) -> None:
        self.table = table
        sample = list(islice((cells for _, cells in table.rows() if cells), SAMPLE_ROWS))
        if not sample:
            raise UserError(f"{table.path} has a header but no rows.")
        self.values = [[*map(cell_text, column)] for column in zip(*sample, strict=True)]
        self.keys = [name_key(name) for name in table.columns]
        self.used = [i for i, values in enumerate(self.values) if any(map(str.strip, values))]

    def text(self, given: str | None) -> int:
        if given is not None:
            return self._given(given, "text")
        candidates = self._named(TEXT_NAMES) or [
            index
            for index in self.used
            if self.keys[index] not in LABEL_NAMES | RATING_NAMES | ID_NAMES
            and not all(is_number(value) for value in self.values[index] if value)
        ]
        if len(candidates) > 1:  # a text is far wordier than any id, date or label
            varied = [i for i in candidates if not is_categorical(self.values[i])] or candidates
            size = {i: fmean(map(_wordiness, self.values[i])) for i in varied}
            candidates = [i for i in varied if 2.5 * size[i] > max(size.values())]
        return self._only(candidates, "text")

    def label(self, given: str | None, text: int) -> int:
        if given is not None:
            if (index := self._given(given, "label")) == text:
                self._ask("has one column named for both text and label", "label", [])
            return index
        others = [i for i in self.used if i != text and self.keys[i] not in ID_NAMES]
        repeating = [index for index in others if is_categorical(self.values[index])]
        named = self._named(LABEL_NAMES) or self._named(RATING_NAMES)
        return self._only([i for i in named if i != text] or repeating or others, "label")

    def _named(self, names: frozenset[str]) -> list[int]:
        return [index for index, key in enumerate(self.keys) if key in names]

    def _given(self, name: str, role: str) -> int:
        exact = [index for index, column in enumerate(self.table.columns) if column == name]
        matches = exact or self._named(frozenset({name_key(name)}))
        if not matches and name.isdecimal() and 1 <= int(name) <= len(self.keys):
            return int(name) - 1
        if not matches:
            self._ask(f"has no column {name!r}", role, [])
        return self._only(matches, role)

    def _only(self, candidates: list[int], role: str) -> int:
        if len(candidates) != 1:
            self._ask(
                f"has {'more than one' if candidates else 'no'} likely {role} column",
                role,
                candidates,
            )
        return candidates[0]

    def _ask(self, problem: str, role: str, candidates: list[int]) -> NoReturn:
        columns = self.table.columns
        listing = ", ".join(map(repr, columns[:40])) + ", ..." * (len(columns) > 40)
        raise NeedsSetting(
            f"{self.table.path} {problem}. Its columns are {listing}.",
            f"{role}_column",
            columns[candidates[0]] if candidates else "NAME",
            "a name, or a number from 1",
        )


def _wordiness(value: str) -> float:
    """Words, counting two letters as one in scripts that use few spaces."""
    return len(value.split()) + sum(character >= "\u0e00" for character in value[:500]) / 2
