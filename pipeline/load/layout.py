"""Where the table is in a text file or a sheet: its separator, its header, and the notes above and below it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from pipeline.load.cells import NumberStyle
from pipeline.load.columns import Kind
from pipeline.load.text import MAX_LINE

DELIMITERS = "\t;,| "  # a space stands for any run of spaces and tabs
QUOTED = rb'"(?:[^"]|"")*+"'
NOTE_START = re.compile(r"[#*`©]|\(\d+ rows|(sources?|notes?|quelle|fuente)\b|[^\W\d][\w ]*: ", re.IGNORECASE)
TOTAL = re.compile(r"(grand |sub)?totale?s?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
UNCLEAR_HEADER = "Set input.header_row to the line of the column names, or to 0 if there are none"

csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_LINE))


class Record(NamedTuple):
    """A row that is not blank."""

    cells: list[str]
    line: int  # of its first line, from 0
    lines: int
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in map(str.strip, self.cells) if cell]


def squeeze(data: bytes) -> bytes:
    """Runs of spaces and tabs as single spaces, except within quotes."""
    cell = re.compile(QUOTED + rb"|\S+")
    return b"\n".join(b" ".join(cell.findall(line) if b'"' in line else line.split()) for line in data.splitlines())


def records(data: bytes, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(data.decode(errors="replace"), newline=""), delimiter=delimiter)
    line, after_gap = 0, False
    for cells in reader:
        is_blank = not "".join(cells).strip(" \t\x1a")  # old Windows tools end a file with Ctrl-Z
        if not is_blank:
            yield Record(cells, line, reader.line_num - line, after_gap)
        line, after_gap = reader.line_num, is_blank


def usual_width(rows: Sequence[Record]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def find_delimiter(head: bytes, style: NumberStyle) -> str:
    """The separator that gives rows of one width and, among such, the most numbers.

    `csv.Sniffer` counts characters instead, so decimal commas and title rows mislead it.
    """
    if declared := re.match(rb'"?sep=([ -~\t])"?\s', head):
        return declared[1].decode()

    def score(delimiter: str) -> tuple[bool, float]:
        data = squeeze(head) if delimiter == " " else head.replace(b' "', b'"')
        rows = list(islice(records(data, delimiter), 300))
        if not rows or (width := usual_width(rows)) == 1:
            return False, 0
        regular = [row for row in rows if len(row.cells) == width]
        cells = [cell for row in regular[-10:] for cell in row.filled[:100]]
        numbers = sum(style.kind_of(cell) is Kind.NUMBER for cell in cells) / max(len(cells), 1)
        return len(regular) == len(rows), len(regular) / len(rows) * (1 + numbers)

    scores = {delimiter: score(delimiter) for delimiter in DELIMITERS if delimiter.encode() in head or delimiter == " "}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][1] else ","


def find_header(rows: Sequence[Record], style: NumberStyle) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row names the columns."""
    width = usual_width(rows)
    body = [row for row in rows[len(rows) // 2 :] if len(row.cells) == width][:20] or [
        row for row in rows if len(row.cells) == width
    ]
    kinds = [Counter(map(style.kind_of, column)) for column in zip(*(row.cells for row in body), strict=True)]
    numeric = [index for index, seen in enumerate(kinds) if seen[Kind.NUMBER] >= max(1, seen[Kind.TEXT])]
    usual_fill = sorted(len(row.filled) for row in body)[len(body) // 2]

    def census(row: Record) -> tuple[list[str], int]:
        """The numbers, and the count of words, where the table has numbers."""
        cells = [row.cells[index].strip() for index in numeric if index < len(row.cells)]
        found = [style.kind_of(cell) for cell in cells]
        numbers = [cell for cell, kind in zip(cells, found, strict=True) if kind is Kind.NUMBER]
        return numbers, len(found) - len(numbers) - found.count(Kind.EMPTY)

    def is_full(row: Record) -> bool:
        return 2 * len(row.filled) > usual_fill or (len(row.cells) == width and not row.cells[0].strip())

    def is_data(row: Record) -> bool:
        numbers, words = census(row)
        measured = len(numbers) > words or not all(map(str.isdigit, numbers))
        return len(row.cells) == width and is_full(row) and measured

    if not numeric:
        return next(index for index, row in enumerate(rows) if is_full(row)), True
    first = next((index for index, row in enumerate(rows) if is_data(row)), len(rows) - 1)
    named = [
        index
        for index in range(first)
        if is_full(rows[index]) and (census(rows[index])[1] or len(rows[index].cells) < width)
    ]
    named = [
        index
        for index in named
        if style.kind_of(rows[index].filled[0]) is not Kind.NUMBER or len(rows[index].cells) == width
    ]
    header = max(named, key=lambda index: (min(len(rows[index].filled), width), rows[index].after_gap), default=None)
    if (
        header is not None
        and len(rows[header].cells) == width
        and len(rows[header].filled) >= len(rows[first].filled) - 1
    ):
        return header, True
    if _are_names(census(rows[first])[0], [census(row)[0] for row in rows[first + 1 : first + 21]]):
        return first, True
    if header is not None:
        return header, True
    if first and width == 2 and len(rows[first - 1].cells) == 1 and not rows[first].after_gap:
        return first - 1, True  # perhaps one column of 1,5 or 1 234: let the mismatch be reported
    titles = (
        len(row.filled) < max(2, len(row.cells) != width and width) and style.kind_of(row.filled[0]) is Kind.TEXT
        for row in rows[:first]
    )
    return next((index for index, is_title in enumerate(titles) if not is_title), first), False


def _are_names(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row of numbers names its columns, as years, wavelengths and pandas' 0, 1, 2 do."""

    def rises(cells: list[str]) -> bool:
        plain = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in cells)
        return plain and all(float(low) < float(high) for low, high in pairwise(cells))

    def are_years(cells: list[str]) -> bool:
        return (
            bool(cells) and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells) and len(set(cells)) == len(cells)
        )

    if not first or not others:
        return False
    if are_years(first):
        return not any(re.fullmatch(r"[12]\d{3}", row[0]) for row in others if row) or (
            len(first) > 2 and not any(map(are_years, others))
        )
    if first == [str(number) for number in range(len(first))]:
        if len(first) > 3 or all(not row[0].isdigit() for row in others if row):
            return True
        if len(first) > 1:
            raise ValueError(f"its first row, {', '.join(first)}, could be data or column names. {UNCLEAR_HEADER}")
    return len(first) >= 8 and rises(first) and not any(map(rises, others))


def find_footer(rows: Sequence[Record], width: int, numeric: Collection[int], style: NumberStyle) -> int:
    """How many of these last rows are data. What follows them is plainly a note or a totals row."""

    def is_note(row: Record, after_gap: bool) -> bool:
        opening = row.filled[0]
        if style.kind_of(opening) is not Kind.TEXT or (
            len(row.cells) == width and len(row.filled) > 1 and not after_gap
        ):
            return False
        if NOTE_START.match(opening) and (len(row.cells) != width or len(row.filled) == 1):
            return True
        if any(style.kind_of(row.cells[index]) is Kind.NUMBER for index in numeric if index < len(row.cells)):
            return False
        words = len(" ".join(row.filled).split())
        if len(row.cells) != width:
            return after_gap or words > 2 or (0 in numeric and len(row.cells) == 1)
        return (after_gap and words > 1 and 2 * len(row.filled) <= width + 1) or (words > 3 and width > 1)

    def is_total(row: Record, earlier: Sequence[Record]) -> bool:
        label, *rest = row.filled
        all_numbers = all(style.kind_of(cell) in (Kind.NUMBER, Kind.EMPTY) for cell in rest)
        return bool(TOTAL.fullmatch(label) and rest and all_numbers) and not any(
            label in other.filled for other in earlier
        )

    count = len(rows)
    while count and is_note(rows[count - 1], after_gap=True):
        count -= 1
    count = next((index for index in range(count, len(rows)) if is_note(rows[index], rows[index].after_gap)), len(rows))
    return count - 1 if count > 1 and is_total(rows[count - 1], rows[: count - 1]) else count
