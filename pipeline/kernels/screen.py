"""The float32 screen: lower bounds on the distances from a tile of rows to a range of centroids.

|x - c|^2 is expanded to |x|^2 - 2 x.c + |c|^2, which costs one fused multiply-add per feature but cancels badly.
Its rounding error is at most `slack * (|x|^2 + |c|^2)`, so both norms are shrunk by that share, and what comes out
is never above the true value. The screen thus rules centroids out; it never has the last word on a label.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.kernels.compiler import inlined
from pipeline.kernels.rows import Rows, prefetch_row, scaled_octet
from pipeline.kernels.simd import (
    LANES,
    OCTET,
    fma,
    if_less,
    lanes_of,
    load_lanes,
    load_octet,
    octet_of,
    store,
    total,
    transpose_octets,
)

STRIDE = 4  # centroids scored together; ranges of centroids are multiples of it
HUGE, TINY = 1e30, 1e-30  # squared norms beyond these could overflow or vanish in float32


class Screen(NamedTuple):
    origin: Floats  # (padded d,) a point amid the rows, subtracted to keep the norms small
    doubled: Floats  # (slots, padded d) float32: -2 (c - origin)
    norms: Floats  # (slots,) float32: |c - origin|^2, shrunk
    tile: Floats  # (padded d * LANES,) float32, feature by feature


@inlined
def shrinkage(width: int) -> float:
    return 1.0 - 2 * (width + 8) * 2.0**-24


@inlined
def load_centroids(screen: Screen, centroids: Floats, order: Ints) -> None:
    """Put centroid order[slot] in each slot. Spare slots never win, and a huge centroid is never ruled out."""
    width = centroids.shape[1]
    for slot in range(len(screen.norms)):
        norm = np.inf
        if slot < len(order):
            squares = octet_of(0.0)
            for feature in range(0, width, OCTET):
                centred = load_octet(centroids, order[slot] * width + feature) - load_octet(screen.origin, feature)
                squares = fma(centred, centred, squares)
                store(screen.doubled, slot * width + feature, centred * octet_of(-2.0))
            norm = total(squares) * shrinkage(width) if total(squares) < HUGE else -np.inf
        screen.norms[slot] = norm
        if not -HUGE < norm < HUGE:
            for feature in range(0, width, OCTET):
                store(screen.doubled, slot * width + feature, octet_of(0.0))


@inlined
def load_tile(screen: Screen, rows: Rows, queue: Ints, count: int, width: int) -> Any:
    """Gather the first `count` rows of the queue into the tile, and return their shrunk squared norms."""
    for lane in range(count):
        row = queue[np.uintp(lane)]
        prefetch_row(rows, queue[np.uintp(lane + LANES)], width)
        for feature in range(0, width, OCTET):
            centred = scaled_octet(rows, row, feature) - load_octet(screen.origin, feature)
            store(screen.tile, feature * LANES + lane * OCTET, centred)
    for feature in range(0, width, OCTET):
        transpose_octets(screen.tile, feature * LANES)
    norms = lanes_of(0.0)
    for feature in range(rows.values.shape[1]):
        x = load_lanes(screen.tile, feature * LANES)
        norms = fma(x, x, norms)
    return if_less(norms, lanes_of(HUGE), norms * lanes_of(shrinkage(width)) - lanes_of(TINY), lanes_of(-np.inf))


@inlined
def keep_best_two(score: Any, slot: Any, best: Any, second: Any, winner: Any) -> Any:
    loser = if_less(score, best, best, score)
    return if_less(score, best, score, best), if_less(loser, second, loser, second), if_less(score, best, slot, winner)


@inlined
def best_two(screen: Screen, features: int, first: int, last: int) -> Any:
    """Per lane, the two lowest values of |c|^2 - 2 x.c over slots first..last, and the slot of the lowest."""
    best, second, winner = lanes_of(np.inf), lanes_of(np.inf), lanes_of(first)
    number = winner
    norms, doubled = screen.norms, screen.doubled
    for slot in range(first, last, STRIDE):
        a, b, c, d = np.uintp(slot), np.uintp(slot + 1), np.uintp(slot + 2), np.uintp(slot + 3)
        score_a, score_b = lanes_of(norms[a]), lanes_of(norms[b])
        score_c, score_d = lanes_of(norms[c]), lanes_of(norms[d])
        for feature in range(features):
            x, f = load_lanes(screen.tile, feature * LANES), np.uintp(feature)
            score_a = fma(x, lanes_of(doubled[a, f]), score_a)
            score_b = fma(x, lanes_of(doubled[b, f]), score_b)
            score_c = fma(x, lanes_of(doubled[c, f]), score_c)
            score_d = fma(x, lanes_of(doubled[d, f]), score_d)
        best, second, winner = keep_best_two(score_a, number, best, second, winner)
        best, second, winner = keep_best_two(score_b, number + lanes_of(1), best, second, winner)
        best, second, winner = keep_best_two(score_c, number + lanes_of(2), best, second, winner)
        best, second, winner = keep_best_two(score_d, number + lanes_of(3), best, second, winner)
        number = number + lanes_of(STRIDE)
    return best, second, winner
