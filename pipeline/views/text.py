"""Numbers made short, plain tables, and printing them."""

import math
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pipeline.text import one_line

UNDEFINED = "-"


def show(lines: Iterable[str]) -> None:
    """Print to stdout, spelling out what its encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = "\n".join(one_line(line, len(line) * 6).rstrip() for line in lines)
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return UNDEFINED
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def aligned(values: Sequence[float | None], digits: int = 3) -> list[str]:
    """All to the same decimal place: enough to tell them apart, even for map coordinates."""
    present = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
    largest = max(map(abs, present))
    span = max(present) - min(present)
    places = digits - 1 - math.floor(math.log10((span if span > 1e-12 * largest else largest) or 1))
    style = f"z,.{max(places, 0)}f" if places < 8 and largest < 1e15 else ".4g"
    return [UNDEFINED if value is None or not math.isfinite(value) else format(value, style) for value in values]


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return UNDEFINED
    return "<0.1%" if 0 < share < 0.0005 else f"{share:z.{0 if share in (0, 1) else 1}%}"


class Table(NamedTuple):
    """`align` has "<" or ">" for each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    def lines(self) -> Iterator[str]:
        """For the terminal, without the columns that are empty."""
        cells = [[one_line(cell, 100) for cell in row] for row in (self.header, *self.rows)]
        widths = {at: max(map(_width, column)) for at, column in enumerate(zip(*cells, strict=True)) if any(column[1:])}
        for row in cells:
            sizes = {at: width - _width(row[at]) + len(row[at]) for at, width in widths.items()}
            yield "".join(f"  {row[at]:{self.align[at]}{size}}" for at, size in sizes.items())


def _width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
