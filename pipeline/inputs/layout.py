"""Where the table is among the rows of a text file or a sheet: its header, and the notes above and below it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pipeline.inputs.cells import NumberStyle
from pipeline.inputs.columns import Kind
from pipeline.inputs.dialect import Record, usual_width

NOTE_START = re.compile(r"```|# |[*©]+ ?\w|\(\d+ rows|(sources?|notes?) |[^\W\d][\w ]*: ", re.IGNORECASE)
TOTAL = re.compile(r"(grand |sub)?totale?s?:?|sum(me)?:?|gesamt:?|average:?|mean:?", re.IGNORECASE)
YEAR = re.compile(r"(19|20)\d\d")
UNCLEAR_HEADER = "Set input.header_row to the line of the column names, or to 0 if there are none"


@dataclass(frozen=True)
class Shape:
    """What the table's data rows look like, and so which rows are something else."""

    width: int
    numeric: Collection[int]  # the positions of the number columns
    style: NumberStyle

    def numbers(self, row: Record) -> list[str]:
        return self._in_number_columns(row, Kind.NUMBER)

    def words(self, row: Record) -> list[str]:
        sodium = [cell for cell in self._in_number_columns(row, Kind.EMPTY) if cell == "Na"]
        return self._in_number_columns(row, Kind.TEXT, Kind.DATE, Kind.BOOLEAN) + sodium

    def _in_number_columns(self, row: Record, *kinds: Kind) -> list[str]:
        cells = (row.cells[index].strip() for index in self.numeric if index < len(row.cells))
        return [cell for cell in cells if self.style.kind_of(cell) in kinds]

    def fits(self, row: Record) -> bool:
        return len(row.cells) == self.width

    def opens_with_text(self, row: Record) -> bool:
        return self.style.kind_of(row.filled[0]) is Kind.TEXT

    def is_measured(self, row: Record) -> bool:
        """A header may have a whole number among its words, but not more of them, nor a fraction."""
        numbers = self.numbers(row)
        return len(numbers) > len(self.words(row)) or not all(map(str.isdigit, numbers))

    def is_title(self, row: Record) -> bool:
        return self.opens_with_text(row) and len(row.filled) < (2 if self.fits(row) else self.width)

    def is_note(self, row: Record, set_apart: bool) -> bool:
        """When in doubt it is data, and so an error if it does not fit."""
        if not self.opens_with_text(row):
            return False
        if NOTE_START.match(row.filled[0]) and (len(row.filled) == 1 or not self.fits(row)):
            return True
        words = len(" ".join(row.filled).split())
        if self.numbers(row):
            return False
        if not self.fits(row):
            return set_apart or words > 2 or (0 in self.numeric and len(row.cells) == 1)
        if set_apart:
            return words > 1 and 2 * len(row.filled) <= self.width + 1
        return words > 4 and len(row.filled) == 1 < self.width

    def is_total(self, row: Record, earlier: Sequence[Record]) -> bool:
        label, *rest = row.filled
        if not rest or not TOTAL.fullmatch(label) or any(label in other.filled for other in earlier):
            return False
        return all(self.style.kind_of(cell) in (Kind.NUMBER, Kind.EMPTY) for cell in rest)


def find_header(rows: Sequence[Record], style: NumberStyle) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row names the columns."""
    width = usual_width(rows)
    regular = [row for row in rows if len(row.cells) == width]
    body = regular[len(regular) // 2 :][:20]
    kinds = [Counter(map(style.kind_of, column)) for column in zip(*(row.cells for row in body), strict=True)]
    shape = Shape(width, [at for at, seen in enumerate(kinds) if seen[Kind.NUMBER] >= max(1, seen[Kind.TEXT])], style)
    usual_fill = sorted(len(row.filled) for row in body)[len(body) // 2]

    def fill(row: Record) -> int:
        """An index column has no name, so a blank first cell does not count against a row."""
        return min(width, len(row.filled) + (shape.fits(row) and not row.cells[0].strip()))

    def is_named(row: Record) -> bool:
        has_names = bool(shape.words(row)) or not shape.numeric or (not shape.fits(row) and shape.opens_with_text(row))
        is_full = 2 * fill(row) > usual_fill or (shape.fits(row) and len(shape.words(row)) > 1)
        return has_names and is_full and not shape.is_measured(row)

    def claim(at: int) -> tuple[int, bool]:
        """The fullest row is the header. Among equals it is the first, or one set apart from rows of export details."""
        return fill(rows[at]), bool(shape.numeric) and at > 1 and rows[at].after_gap

    typical = (
        at for at, row in enumerate(rows) if shape.fits(row) and fill(row) >= usual_fill and shape.is_measured(row)
    )
    first = next(typical, len(rows) - 1)
    header = max((at for at in range(first + 1) if is_named(rows[at])), key=claim, default=None)
    numbers = shape.numbers(rows[first])
    if header is not None and shape.fits(rows[header]):
        only_groups_years = fill(rows[header]) < fill(rows[first]) and _are_years(numbers)
        if not only_groups_years:
            return header, True
    if _are_names(numbers, [shape.numbers(row) for row in rows[first + 1 : first + 21]]):
        return first, True
    if header is not None:
        return header, True
    if first and width == 2 and len(rows[first - 1].cells) == 1 and not rows[first].after_gap:
        return first - 1, True  # perhaps one column of 1,5 or 1 234: let the mismatch be reported
    return next((at for at in range(first) if not shape.is_title(rows[at])), first), False


def _are_names(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row of numbers names its columns, as years, wavelengths and pandas' 0, 1, 2 do."""
    others = [row for row in others if row]
    if not first or not others:
        return False
    if _are_years(first):
        return not any(_are_years(row) or (len(first) < 3 and YEAR.fullmatch(row[0])) for row in others)
    whole_below = any(cell.lstrip("-").isdigit() for row in others for cell in row[-len(first) :])
    if len(first) > 2 and all(map(str.isdigit, first)) and _rises(first) and not whole_below:
        return True
    counts_from = [start for start in (0, 1) if first == [str(start + step) for step in range(len(first))]]
    if counts_from == [0] and len(first) > 1 and (len(first) > 3 or not whole_below):
        return True
    if counts_from and len(first) > 1 + counts_from[0] and not all(map(_rises, others)):
        raise ValueError(f"its first row, {', '.join(first[:9])}, could be data or column names. {UNCLEAR_HEADER}")
    return len(first) >= 8 and _rises(first) and not any(map(_rises, others))


def _are_years(cells: list[str]) -> bool:
    return all(map(YEAR.fullmatch, cells)) and (_rises(cells) or _rises(cells[::-1]))


def _rises(cells: list[str]) -> bool:
    plain = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in cells)
    return plain and all(float(low) < float(high) for low, high in pairwise(cells))


def find_footer(rows: Sequence[Record], shape: Shape) -> Sequence[Record]:
    """Those of a file's last rows that are plainly a note, or a row of totals."""
    start = len(rows)
    while start and shape.is_note(rows[start - 1], set_apart=True):
        start -= 1
    while start < len(rows) and not shape.is_note(rows[start], rows[start].after_gap):
        start += 1
    has_total = start > 1 and shape.is_total(rows[start - 1], rows[: start - 1])
    return rows[start - has_total :]
