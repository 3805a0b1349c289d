"""How large blocks and their values may be."""

LARGEST = 1e100  # Squares of anything larger could overflow when summed.


def block_rows(width: int) -> int:
    """Rows per block: a power of two that depends on the width alone, so any machine adds sums in the same order."""
    rows = 2**18
    while rows * width > (2**21 if rows > 2**13 else 2**23) and rows > 2**10:
        rows //= 2
    return rows
