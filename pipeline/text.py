"""Users' text made safe to show, and short lists of it for sentences."""

import re
from collections.abc import Collection

# Control characters, the marks that reverse the direction of text, and the surrogates of undecodable file names.
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a cell cannot drive the terminal."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 1000) -> str:
    if len(text) <= limit and text.isprintable():
        return text
    text = printable(text[: limit + 1]).replace("\n", r"\n")
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Collection[object], limit: int = 8) -> str:
    shown = ", ".join(one_line(str(item), 60) for item in list(items)[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"
