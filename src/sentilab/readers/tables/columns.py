"""This module infers a table's text and label columns from their names and their values."""

import re
from collections.abc import Collection, Iterable
from itertools import islice
from statistics import fmean
from typing import NoReturn

from sentilab.data.labels import is_number, parse_number
from sentilab.errors import NoLabels, UserError
from sentilab.readers.tables.fields import fields_in
from sentilab.readers.tables.header import SAMPLE_ROWS
from sentilab.readers.tables.names import (
    FLAGS,
    ID_NAMES,
    LABEL_NAMES,
    LABEL_WORDS,
    LIST_NAMES,
    RATING_NAMES,
    SIDE_WORDS,
    SPLIT_NAMES,
    TEXT_NAMES,
    is_categorical,
    is_timestamp,
    name_key,
    words_in,
)
from sentilab.readers.tables.table import Table, cell_text
from sentilab.utils.needs_setting import NeedsSetting

# A text column has this many times the words of an id, a date or a label. The same number is the
# mean word count above which a column may be prose.
WORDINESS_RATIO = 2.5
FEW_CLASSES = 10


class Columns:
    """A Columns object samples a table's first rows, and chooses columns by their role.

    Methods identify a column by its index in `fields`, which also lists values nested in JSON
    cells. A method that cannot decide raises NeedsSetting, which asks the user to name the column.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        sample = list(islice((cells for _, cells in table.rows() if cells), SAMPLE_ROWS))
        if not sample:
            raise UserError(f"{table.path} has a header but no rows.")
        self.sample, self.fields = sample, fields_in(table.columns, sample)
        self.names = [field.name for field in self.fields]
        self.keys = [name_key(field.short_name) for field in self.fields]
        self.values: list[list[str]] = []
        self.used: list[int] = []  # These columns are not empty, and have no lists or dicts.
        self.lists: list[int] = []  # These columns hold lists of plain values.
        for index, field in enumerate(self.fields):
            cells = [field.value_in(row) for row in sample]
            self.values.append([cell_text(cell).strip() for cell in cells])
            if any(self.values[index]) and not any(isinstance(c, list | dict) for c in cells):
                self.used.append(index)
            elif any(isinstance(c, list) and not isinstance(c[0], list | dict) for c in cells):
                self.lists.append(index)

    def choose_texts(self, given: str | None, *other_roles: str | None) -> list[int]:
        """Return the text columns that `given` names, or else the one likely text column.

        `other_roles` are the settings that name other columns, such as the label column. Those
        columns are never inferred to be the text.
        """
        if given is not None:
            return self.require_columns(given, "text")
        taken = [index for name in other_roles if name for index in self.find(name)]
        possible = [index for index in self.used if index not in taken and self._has_words(index)]
        varied = [index for index in possible if not is_categorical(self.values[index])]
        named = [index for index in self._columns_named(TEXT_NAMES) if index not in taken]
        # A column with a name such as "feedback" may hold flags, while another holds the text.
        if any(self.wordiness(index) > WORDINESS_RATIO for index in varied):
            named = [index for index in named if not self._is_code(index)]
        others = [i for i in possible if self.keys[i] not in LABEL_NAMES | RATING_NAMES | ID_NAMES]
        candidates = self._prefer_top_level(named) or others
        if len(candidates) > 1:
            candidates = [index for index in candidates if index in varied] or candidates
            size = {index: self.wordiness(index) for index in candidates}
            ranked = sorted(size, key=lambda index: -size[index])
            candidates = [
                index for index in ranked if WORDINESS_RATIO * size[index] > size[ranked[0]]
            ]
        return [self._require_one(candidates, "text")]

    def choose_labels(
        self, given: str | None, texts: list[int], not_labels: Collection[str] = ()
    ) -> list[int]:
        """Return the label columns that `given` names, or else the likely label columns.

        The result is one column or several, such as a 0/1 column for each label. Columns in `texts`
        or named in `not_labels` are never inferred to be labels.
        """
        if given is not None:
            chosen = self.require_columns(given, "label")
            if set(chosen) & set(texts):
                self._ask("has one column named for both text and label", "label", [])
            return [inner for index in chosen for inner in self._nested_fields(index)]
        free = [i for i, name in enumerate(self.names) if i not in texts and name not in not_labels]
        named = self.find_named_labels(free)
        if named[1:] and all(self._are_flags(self.values[index]) for index in named):
            return self._choose_among(named)
        # Jira exports several labels as several columns with the same name.
        if named[1:] and len({self.names[index] for index in named}) == 1:
            return named
        if named:
            return self._nested_fields(self._require_one(named, "label"))
        others = [index for index in free if index in self.used and not self._is_id(index)]
        repeating = [index for index in others if is_categorical(self.values[index])]
        if not repeating and (lists := [index for index in free if index in self.lists]):
            return [self._require_one(lists, "label")]
        if not others:
            raise NoLabels(
                f"{self.table.path} has no likely label column. Its columns are {self._listing()}. "
                "Add a column that gives each text its class."
            )
        if len(repeating) > 1:
            return self._choose_among(repeating)
        return [self._require_one(repeating or others, "label")]

    def find_named_labels(self, among: Iterable[int]) -> list[int]:
        """Return the columns in `among` whose names most strongly suggest labels.

        The strongest sign is a usual name such as "label". Next come class names stored with the
        table, a name such as "sentiment_label", a name such as "rating", and a column of lists such
        as "tags".
        """
        among = [index for index in among if not words_in(self.names[index]) & SIDE_WORDS]
        outer = [index for index in among if not self.fields[index].keys]
        repeating = [index for index in among if is_categorical(self.values[index])]
        worded = [i for i in among if words_in(self.fields[i].short_name) & LABEL_WORDS]
        likely = [i for i in worded if i in repeating or self._nested_fields(i) != [i]]
        if exact := [index for index in outer if self.keys[index] in LABEL_NAMES]:
            surest = [index for index in exact if self.keys[index] != "category"]
            return exact if surest else self._prefer_top_level(likely) + exact
        stored = [index for index in outer if self.names[index] in self.table.class_names]
        rated = [index for index in outer if self.keys[index] in RATING_NAMES]
        # A "score" may be upvotes or a model's output, so columns of a few words compete with it.
        if [self.keys[index] for index in rated] == ["score"]:
            rated = [index for index in repeating if self._is_few_words(index)] + rated
        listed = [i for i in outer if i in self.lists and self.keys[i] in LIST_NAMES]
        return stored or self._prefer_top_level(likely) or rated or listed

    def find_rival_texts(self, text: int, taken: list[int]) -> list[int]:
        """Return the other prose columns that are not much shorter than the column `text`.

        `taken` lists the columns that already have another role.
        """
        least = max(WORDINESS_RATIO, self.wordiness(text) / WORDINESS_RATIO)
        return [
            index
            for index in self.used
            if index not in (text, *taken)
            and self.values[index] != self.values[text]
            and not self.fields[index].keys
            and self._has_words(index)
            and not is_categorical(self.values[index])
            and self.wordiness(index) > least
            and sum(map(_is_prose, self.values[index])) > len(self.sample) / 2
        ]

    def find_split_columns(self) -> list[int]:
        """Return the columns that hold nothing but words such as "train" and "test"."""
        words = [{name_key(value) for value in values if value} for values in self.values]
        return [
            index
            for index in self.used
            if words[index] <= SPLIT_NAMES.keys()
            and (len(words[index]) > 1 or self.keys[index] == "split")
            and self.keys[index] not in LABEL_NAMES
        ]

    def find(self, given: str) -> list[int]:
        """Return the columns that a setting names, or [] if the table lacks any of them.

        The setting is a name, a number that counts from 1, or several of these joined by "+".
        """
        if whole := self._matching_columns(given):
            return whole
        parts = [self._matching_columns(part.strip()) for part in given.split("+")]
        return [part[0] for part in parts] if all(len(part) == 1 for part in parts) else []

    def wordiness(self, index: int) -> float:
        """Return the mean number of words in a column's cells.

        In scripts that use few spaces, such as Chinese or Thai, two characters count as one word.
        """
        return fmean(
            len(value.split()) + sum(character >= "\u0e00" for character in value[:500]) / 2
            for value in self.values[index]
        )

    def _choose_among(self, repeating: list[int]) -> list[int]:
        """Choose the label among several columns of repeating values, or ask the user to choose.

        The result is one column or a set of 0/1 columns. The whole file is read, since its first
        rows may all have the same class.
        """
        whole: dict[int, list[str]] = {index: [] for index in repeating}
        for _, cells in self.table.rows():
            for index in repeating if cells else []:
                whole[index].append(cell_text(self.fields[index].value_in(cells)).strip())
        classes = {index: set(values) - {""} for index, values in whole.items()}
        flags = [i for i in repeating if self._are_flags(classes[i])]
        rows = zip(*(whole[index] for index in flags), strict=True)
        raised = {sum(FLAGS[value.lower()] for value in row) for row in rows}
        marks = flags if len(flags) > 1 and (raised == {1} or max(raised) > 1) else []
        rest = [
            index
            for index in repeating
            if index not in marks
            and len(classes[index]) > 1
            and (self.names[index] or 2 * whole[index].count("") < len(whole[index]))
        ]
        if marks and rest:
            self._ask("has more than one likely label column", "label", marks)
        shares = [i for i in rest if all(0 <= parse_number(value) <= 1 for value in classes[i])]
        if shares[1:] and shares == rest and rest != flags:
            self._ask("has more than one likely label column", "label", shares)
        ranked = sorted(rest or repeating, key=lambda index: len(classes[index]))
        return marks or [self._require_one(ranked, "label")]

    @staticmethod
    def _are_flags(values: Iterable[str]) -> bool:
        return all(value.lower() in FLAGS for value in values)

    def _has_words(self, index: int) -> bool:
        """Return whether a column holds anything other than numbers and timestamps."""
        return not all(is_number(v) or is_timestamp(v) for v in self.values[index] if v)

    def _is_code(self, index: int) -> bool:
        """Return whether a column holds numbers, flags, ids or links rather than prose."""
        values = self.values[index]
        if self.keys[index] != "text" and all(re.fullmatch(r"[!-~]*", value) for value in values):
            return True
        terse = is_categorical(values) and all(len(value.split()) <= 2 for value in values)
        return not self._has_words(index) or (terse and self.wordiness(index) <= WORDINESS_RATIO)

    def _is_few_words(self, index: int) -> bool:
        """Return whether a column has only a few distinct values, not all numbers or timestamps."""
        return self._has_words(index) and 1 < len(set(self.values[index])) <= FEW_CLASSES

    def _is_id(self, index: int) -> bool:
        """Return whether a column identifies its rows, as an index, an id or a timestamp does."""
        unique = not is_categorical(self.values[index])
        counting = not self.names[index] or re.search(r"(\b|_)id$|Id$|ID$", self.names[index])
        is_time = all(map(is_timestamp, self.values[index]))
        return self.keys[index] in ID_NAMES or is_time or bool(unique and counting)

    def _columns_named(self, names: frozenset[str]) -> list[int]:
        return [index for index, key in enumerate(self.keys) if key in names]

    def _prefer_top_level(self, indices: list[int]) -> list[int]:
        """Return `indices` without the fields that are nested in a cell, unless all are nested."""
        return [index for index in indices if not self.fields[index].keys] or indices

    def _nested_fields(self, index: int) -> list[int]:
        """Return the fields nested in a column, or the column itself if it has none."""
        prefix = f"{self.names[index]}."
        inner = (i for i, f in enumerate(self.fields) if f.keys and f.name.startswith(prefix))
        return list(inner) or [index]

    def _matching_columns(self, name: str) -> list[int]:
        """Return the indices of the columns that `name` refers to.

        An exact match is preferred. Next comes a match that ignores case, spacing and underscores.
        Last, `name` is read as a column's number, counting from 1.
        """
        exact = [index for index, candidate in enumerate(self.names) if candidate == name]
        alike = self._prefer_top_level(self._columns_named(frozenset({name_key(name)})))
        numbered = name.isdecimal() and 1 <= int(name[:9]) <= len(self.table.columns)
        return exact or alike or ([int(name) - 1] if numbered else [])

    def require_columns(self, name: str, role: str) -> list[int]:
        """Return the columns that a setting names, or raise NeedsSetting if that is unclear.

        `role`, such as "text" or "label", says which setting the error asks for.
        """
        if len(self._matching_columns(name)) > 1:
            self._require_one(self._matching_columns(name), role)
        return self.find(name) or self._ask(f"has no column {name!r}", role, [])

    def _require_one(self, candidates: list[int], role: str) -> int:
        """Return the only candidate, or raise NeedsSetting if there are none or several."""
        if len(candidates) != 1:
            problem = f"has {'more than one' if candidates else 'no'} likely {role} column"
            self._ask(problem, role, candidates[:1])
        return candidates[0]

    def _ask(self, problem: str, role: str, offered: list[int]) -> NoReturn:
        """Raise NeedsSetting to ask for a role's column, and suggest the `offered` columns."""
        raise NeedsSetting(
            f"{self.table.path} {problem}. Its columns are {self._listing()}.",
            f"{role}_column",
            self.setting(offered) or "NAME",
            "a name, or a number from 1" + ("; A+B joins two" if role == "text" else ""),
        )

    def setting(self, indices: list[int]) -> str:
        """Return the setting that selects these columns, such as "title+body".

        A column whose name is empty or repeated is given by its number.
        """
        clear = {i for i in indices if self.names[i] and self.names.count(self.names[i]) == 1}
        return "+".join(self.names[i] if i in clear else str(i + 1) for i in indices)

    def _listing(self) -> str:
        shown = ", ".join(map(repr, self.names[:40]))
        return f"{shown}, ..." if len(self.names) > 40 else shown


def _is_prose(value: str) -> bool:
    """Return whether a cell is mostly letters, unlike a date, a list of numbers or a record."""
    return not value.startswith(("[", "{")) and sum(map(str.isalpha, value)) > 0.6 * len(value)
