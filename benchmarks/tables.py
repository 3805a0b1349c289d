"""Results as Markdown, a row at a time, since a suite can take many minutes."""

from collections.abc import Iterable

Row = dict[str, object]


def show(title: str, rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n### {title}\n\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(map(_cell, row.values()))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else str(value)


def verdict(value: float, is_met: bool, target: str) -> str:
    return f"{value:.5g} ({target}: {'met' if is_met else '**missed**'})"


def at_least(value: float, target: float) -> str:
    return verdict(value, value >= target, f"≥ {target:.4g}")


def at_most(value: float, target: float) -> str:
    return verdict(value, value <= target, f"≤ {target:.4g}")


def beside(ours: float, theirs: float, rows: int) -> str:
    """Our seconds and how many times faster that is. Beyond a few thousand rows, the target is twice."""
    return f"{ours:.3g}, {theirs / ours:.2g}x" + " (**missed**)" * (rows > 5000 and theirs < 2 * ours)


def percent_above(value: float, reference: float) -> float:
    return 100 * (value / reference - 1)
