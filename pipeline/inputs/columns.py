"""What a column is, and what it is called."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

MAX_COLUMNS = 50_000


class Kind(StrEnum):
    """Where files disagree about a column, the earlier kind wins, and reading reports the cells that do not fit."""

    VECTOR = "vector"
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    TEXT = "text"
    OTHER = "other"
    EMPTY = "empty"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    width: int = 1  # values per row of a VECTOR
    zero_padded: bool = False  # a NUMBER written like 007, so probably a code


def fold(name: str) -> str:
    """A name without the differences that people do not see or mean."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def match_column(name: str, columns: Collection[str]) -> str | None:
    """The column of exactly this name, or else the only one that differs just in case or surrounding spaces."""
    if name in columns:
        return name
    folded = fold(name)
    matches = [column for column in columns if fold(column) == folded]
    return matches[0] if len(matches) == 1 else None


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def usable_names(stored: Sequence[str]) -> list[str]:
    """Stripped, distinct names. Blank and repeated ones are named as pandas names them."""
    check_column_count(len(stored))
    wanted = [name.strip().replace("__index_level_0__", "Unnamed: 0") for name in stored]
    taken, repeats, names = set(wanted), dict[str, int](), []
    for position, base in enumerate(wanted):
        name = base = base or f"Unnamed: {position}"
        while name in repeats or (name != base and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        repeats[name] = 0
        names.append(name)
    return names


def describe_lists(name: str, lengths: Sequence[int]) -> Column:
    """Lists are vectors when nearly all have one length. Reading reports the exceptions."""
    width, count = Counter(lengths).most_common(1)[0]
    odd = len(lengths) - count
    is_vector = width and odd <= max(len(lengths) // 10, count > 1)
    return Column(name, Kind.VECTOR, width) if is_vector else Column(name, Kind.OTHER)
