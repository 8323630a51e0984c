"""This module opens delimited text, such as CSV, and detects its separator and quoting.

The first rows suggest the candidates. A candidate is accepted only if the whole file fits it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.header import Header, TextRow, find_header, find_named_row
from sentilab.readers.tables.labelled_lines import (
    EDGE_SEPARATOR,
    edge_separator,
    is_fasttext,
    open_fasttext,
    open_split_once,
)
from sentilab.readers.tables.names import is_categorical
from sentilab.readers.tables.reading import ONE_COLUMN, SEPARATOR_NAMES, SEPARATORS, Misfit, Reading
from sentilab.readers.tables.table import Table, format_of, open_text, read_lines
from sentilab.utils.needs_setting import NeedsSetting

QUOTES = '"', "'"
# A single-quoted file must have over this many quoted rows for each row with a stray apostrophe.
# Some strays are allowed, since a title or a cell with a line break looks like one.
QUOTED_FOR_EACH_STRAY = 5


@dataclass
class Fit:
    """A Fit is a way of parsing a file that works for every line, with the header that it finds."""

    reading: Reading
    header: Header
    rows: int = 0
    line_break_at: int | None = None  # This is the first row with a line break inside a cell.


def open_delimited(path: Path, options: FileOptions) -> Table:
    """Open a delimited text file, and detect any separator or quoting that `options` leaves out.

    Files in fastText's format, and files with a label at one end of each line, are opened too.
    """
    if edge := EDGE_SEPARATOR.fullmatch(options.separator or ""):
        return open_split_once(path, options, edge[1], edge[2])
    if options.separator is None and is_fasttext(path, options):
        return open_fasttext(path, options)
    try:
        fit = _best_fit(path, options)
    except Misfit as misfit:
        raise _error_with_remedy(misfit, path, options) from None
    reading, header = fit.reading, fit.header
    name = SEPARATOR_NAMES.get(reading.separator, reading.separator)
    notes = [f"Separator: {name}. Quoting: {reading.quoting}.", *header.notes("line")]
    separator = "," if reading.separator == ONE_COLUMN else reading.separator
    with open_text(path, options.encoding) as file:
        wants_bom = getattr(file, "encoding", "") != "utf-8"
    rows = partial(reading.rows, header)
    return Table(path, header.columns, rows, "line", notes, separator, wants_bom)


def _error_with_remedy(misfit: Misfit, path: Path, options: FileOptions) -> UserError:
    """Return the error to show the user when a line of the file cannot be parsed.

    `misfit` describes that line. The error suggests another quoting or separator only if the whole
    file can be parsed with that setting.
    """
    edge = edge_separator(path, options) if misfit.key == "separator" else None
    for quoting in ("single", "double"):
        with suppress(UserError):
            fit = _best_fit(path, replace(options, quoting=quoting))
            # If every line has a label, quotes that enclose a line break would swallow rows.
            if not (edge and fit.line_break_at):
                return NeedsSetting(misfit.problem, "quoting", quoting, or_else=True)
    if edge:
        return NeedsSetting(misfit.problem, "separator", edge, or_else=True)
    remedy: dict[str, Any] = {misfit.key: misfit.example}
    try:
        _best_fit(path, replace(options, **remedy))
    except UserError:
        return UserError(misfit.problem)
    return misfit


def _best_fit(path: Path, options: FileOptions) -> Fit:
    """Return the one separator and quoting that fit the file, or raise if none or several do."""
    if options.separator is None:
        separators = _likely_separators(path, options)
    else:
        given = options.separator.replace("\\t", "\t")
        separators = [SEPARATORS.get(given, given)]
        if len(separators[0]) != 1 or separators[0] in '"\r\n\\':
            problem = f"A separator is one character, or one of: {', '.join(SEPARATORS)}."
            raise NeedsSetting(problem, "separator", "tab")
    fits, misfits = [], []
    for separator in separators:
        try:
            fits.append(_choose_quoting(path, options, separator))
        except NeedsSetting as misfit:
            misfits.append(misfit)
    if not fits:
        raise misfits[0]
    if len(fits) > 1:
        one, other = (SEPARATOR_NAMES[fit.reading.separator] for fit in fits[:2])
        problem = f"{path}: line 1 and all others split evenly at a {one} and at a {other}."
        raise NeedsSetting(problem, "separator", one, f"or {other}")
    return fits[0]


def _likely_separators(path: Path, options: FileOptions) -> list[str]:
    """Return the separators for which the first rows look most like a table."""
    first_line = next(read_lines(path, options.encoding), "")
    if any(re.fullmatch(rf"{q}[^{q}]*{q}( {q}[^{q}]*{q})+\s*", first_line) for q in QUOTES):
        return [" "]  # R's write.table separates quoted cells with spaces.

    def samples(separator: str) -> list[list[TextRow]]:
        """Return the first rows, split at `separator`, once for each plausible quoting."""
        plain = Reading(path, options.encoding, separator, "none")
        if _is_single_quoted(unquoted := plain.sample()):
            return [replace(plain, quoting="single", loose=True).sample()]
        return [replace(plain, quoting="double").sample(), unquoted]

    strengths = {
        separator: max(_strength(sample, separator, options) for sample in samples(separator))
        for separator in "\t,;|"
    }
    # The file may be one column with a header, whose texts contain commas.
    lines = samples(ONE_COLUMN)[0]
    strongest = max(strengths.values())
    if strongest == 0 or (strongest < 3 and lines and find_named_row(lines, options) == 0):
        return [ONE_COLUMN]
    likely = [separator for separator in strengths if strengths[separator] == strongest]
    return ["\t"] if "\t" in likely and format_of(path) == "tsv" else likely


def _strength(sample: list[TextRow], separator: str, options: FileOptions) -> int:
    """Return the strength of the evidence, from 0 to 3, that a character is the file's separator.

    The strength is 3 if the character splits a header, and 2 if it splits off a column of labels.
    It is 1 if the character splits most rows and does not look like punctuation.
    """
    split = [cells for _, cells in sample if len(cells) > 1]
    if not split:
        return 0
    named = find_named_row(sample, options)
    if named is not None and len(sample[named][1]) > 1 and _is_terse(sample[named][1]):
        return 3
    if 2 * len(split) <= len(sample):
        return 0
    spaced = sum(not _has_tight_separator(cells) for cells in split) > len(split) / 2
    prose = separator in ",;" and spaced
    for edge in (0, -1):
        values = [cells[edge].strip() for cells in split]
        one_word = all(re.fullmatch(r"[\w+-]+(\.\d+)?", value) for value in values[1:])
        if is_categorical(values) and (not prose or (one_word and edge == -1)):
            return 2
    return int(not prose)


def _is_terse(cells: list[str]) -> bool:
    """Return whether cells look like column names, unlike the sentence "Review, it was not."."""
    return _has_tight_separator(cells) or all(len(cell.split()) <= 2 for cell in cells)


def _has_tight_separator(cells: list[str]) -> bool:
    """Return whether a separator between the cells looks unlike punctuation.

    The comma of "good,long" does. The commas of "good, long" and "1,000 times" do not.
    """
    return any(
        not after.startswith(" ") and not (before[-1:].isdigit() and re.match(r"\d{3}\b", after))
        for before, after in pairwise(cells)
    )


def _fit_whole_file(reading: Reading, options: FileOptions) -> Fit:
    """Parse the whole file in one way and find its header, or raise Misfit at a bad line."""
    sample = reading.sample()
    if not sample:
        # This raises the Misfit that left the sample empty, if there was one.
        for _ in reading.records():
            pass
        raise UserError(f"{reading.path} is empty.")
    fit = Fit(reading, find_header(reading.path, sample, options, "line"))
    for line, cells in reading.rows(fit.header):
        fit.rows += bool(cells)
        if fit.line_break_at is None and any("\n" in cell or "\r" in cell for cell in cells):
            fit.line_break_at = line
    return fit


def _choose_quoting(path: Path, options: FileOptions, separator: str) -> Fit:
    """Return the fit for the quoting that `options` names, or else for the first that works.

    Standard quoting is tried first, and then backslash escapes. No quoting is the last resort, and
    is tried only if the file's quotes look like part of its texts.
    """
    plain = Reading(path, options.encoding, separator, "none")
    sample = plain.sample()
    split = [cells for _, cells in sample[1:] if len(cells) > 1]
    spaced = bool(split) and not any(map(_has_tight_separator, split)) and separator != " "

    def attempt(
        quoting: str, header: bool | None = options.header, loose: bool = False
    ) -> Fit | Misfit:
        reading = replace(plain, quoting=quoting, spaced=spaced, loose=loose)
        try:
            return _fit_whole_file(reading, replace(options, header=header))
        except Misfit as misfit:
            return misfit

    one_column = separator == ONE_COLUMN
    given = options.quoting
    if not given and one_column and format_of(path) not in ("csv", "tsv"):
        given = "none"
    if given and given != "single":
        return _require_fit(attempt(given))
    single = given == "single" or _is_single_quoted(sample)
    quoted = attempt("single" if single else "double")
    if isinstance(quoted, Misfit):
        escaped = attempt("single", loose=True) if single else attempt("backslash")
        if isinstance(escaped, Fit) or escaped.line > quoted.line:
            quoted = escaped
    if given:
        return _require_fit(quoted)
    if isinstance(quoted, Fit):
        # Any file also fits as one unquoted column, but a header shows that a CSV writer made it.
        return quoted if one_column and quoted.header.number else _check_ambiguity(quoted, attempt)
    if single or not _has_literal_quotes(plain, quoted.line):
        raise quoted
    return _require_fit(attempt("none"))


def _is_single_quoted(sample: list[TextRow]) -> bool:
    """Return whether a file's single quotes enclose cells, and are not just apostrophes.

    A program quotes either the text of every row or only the texts that need quoting. `sample`
    holds rows that were split at every separator, regardless of quotes.
    """
    quoted = stray = 0
    needed = False
    for _, row in sample:
        cells = [cell.strip() for cell in row]
        opening = next((cell for cell in cells if cell.startswith(QUOTES)), "")
        if opening.startswith('"'):
            return False
        if opening and any(cell.endswith("'") for cell in cells):
            quoted += 1
            holds_separator = not opening.endswith("'")
            needed |= holds_separator or "''" in opening or "\\'" in opening
        elif any("'" in cell for cell in cells):
            stray += 1
    return quoted > QUOTED_FOR_EACH_STRAY * stray and (needed or 2 * quoted > len(sample))


def _require_fit(outcome: Fit | Misfit) -> Fit:
    if isinstance(outcome, Misfit):
        raise outcome
    return outcome


def _check_ambiguity(quoted: Fit, attempt: Callable[[str, bool], Fit | Misfit]) -> Fit:
    """Return `quoted`, unless the file also parses without quoting into another number of rows.

    In that case, raise NeedsSetting to ask which quoting is right. Two stray quotes can look like
    one long cell, which would swallow the rows between them. `attempt` parses the file with a given
    quoting, and with or without a header.
    """
    line = quoted.line_break_at
    plain = None if line is None else attempt("none", bool(quoted.header.number))
    if isinstance(plain, Fit) and plain.rows != quoted.rows:
        raise NeedsSetting(
            f"{quoted.reading.path}: the quote on line {line} may enclose a line break "
            f"({quoted.rows:,} rows in all) or be part of the text ({plain.rows:,} rows).",
            "quoting",
            quoted.reading.quoting,
            "or none",
        )
    return quoted


def _has_literal_quotes(plain: Reading, failed_at: int) -> bool:
    """Return whether a file's quotes are part of its texts, rather than damaged CSV quoting.

    `plain` parses the file without quoting. `failed_at` is the line where quoted parsing failed.
    """
    enclosing = stray = last_line = 0
    for line, cells in plain.records():
        last_line = line if cells else last_line
        quoted = [cell for cell in cells if '"' in cell]
        whole = sum(cell.startswith('"') and cell.endswith('"') for cell in quoted)
        enclosing += whole
        # A writer that quotes never leaves a quote in a cell that does not start with one.
        stray += line != failed_at and not any(c.startswith('"') for c in quoted) and bool(quoted)
    return stray > enclosing or (enclosing == 0 and failed_at != last_line)
