"""One Lloyd pass over a block of rows: each row's nearest centroid, and each cluster's totals.

Bounds kept from the last pass rule out whole groups of centroids (as in Yinyang k-means). The float32 screen picks a
candidate among the rest and bounds its rivals. Float64 then measures the candidate, and if it is not clearly ahead,
measures the rivals too. Totals are always summed afresh in row order, so the bounds change nothing but the time.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.kernels.compiler import inlined, kernel
from pipeline.kernels.rows import Rows, add_row, squared_distance, squared_gap, weight_of
from pipeline.kernels.screen import STRIDE, Screen, best_two, keep_best_two, load_centroids, load_tile
from pipeline.kernels.simd import (
    LANES,
    OCTET,
    bits_less,
    if_less,
    lanes_of,
    load_lanes,
    load_octet,
    octet_of,
    root,
    store,
)

MAX_GROUPS = 32
WEIGHT, ERROR, COUNT, TIES = range(-4, 0)  # the last columns of a tally; the first ones hold the sums
ROUND_DOWN, ROUND_UP = 1 - 2.0**-22, 1 + 2.0**-22
CACHED_ROWS = 512  # without bounds, rows are tallied while the screen has them in cache


class Bounds(NamedTuple):
    """What a block remembers between passes. With no pruning there is one group, and `lower` is empty."""

    order: Ints  # (k,) the centroid in each slot; a group is a run of slots
    group_size: int
    lower: Floats  # (n, padded groups) float32: no centroid of the group, bar the row's own, is nearer than this
    previous: Floats  # the padded centroids that `lower` refers to; empty before the first pass


class Work(NamedTuple):
    queue: Ints  # rows to screen
    doubts: Ints  # per row, a bit for each group that might hold a nearer centroid
    rival: Floats  # per row, a lower bound on the squared distance to any screened centroid but the candidate
    lanes: Floats  # (groups + 3, LANES) float32, for moving results from lanes to rows


@kernel
def assign_rows(
    rows: Rows,
    origin: Floats,
    centroids: Floats,
    rank: Ints,
    bounds: Bounds,
    labels: Ints,
    squared: Floats,
    tally: Floats,
) -> None:
    """Fill in `labels` and `squared`, and add to `tally`. A tie goes to the centroid of lowest `rank`."""
    n, (k, width) = len(labels), centroids.shape
    slots = -(-k // STRIDE) * STRIDE
    scratch = np.empty((slots + LANES + 1) * width + 16, np.float32)
    aligned = scratch[-scratch.ctypes.data % 64 // 4 :]
    doubled = aligned[LANES * width : (LANES + slots) * width].reshape(slots, width)
    screen = Screen(origin, doubled, np.empty(slots, np.float32), aligned[: LANES * width])
    load_centroids(screen, centroids, bounds.order)

    chunk = n if bounds.previous.size else CACHED_ROWS
    lanes = np.empty((MAX_GROUPS + 3, LANES), np.float32)
    work = Work(np.empty(chunk, np.int32), np.empty(chunk, np.uint32), np.empty(chunk, np.float32), lanes)
    for first in range(0, n, max(chunk, 1)):
        last = min(first + chunk, n)
        if bounds.previous.size:
            drift, slot_of = np.zeros(k + MAX_GROUPS), np.empty(k, np.int32)
            measure_drift(centroids, bounds, drift, slot_of)
            queued = queue_doubtful(bounds, drift, slot_of, labels, squared, work, np.zeros(k + 1, np.int32))
        else:
            queued = queue_all(first, last, work)
        for start in range(0, queued, LANES):
            screen_tile(screen, rows, bounds, work, first, start, min(LANES, queued - start), labels)
        tally_rows(rows, centroids, rank, bounds, work.rival, first, last, labels, squared, tally)


@inlined
def queue_all(first: int, last: int, work: Work) -> int:
    for at in range(last - first):
        work.queue[at] = first + at
        work.doubts[at] = 2**MAX_GROUPS - 1
    return last - first


@inlined
def measure_drift(centroids: Floats, bounds: Bounds, drift: Floats, slot_of: Ints) -> None:
    """How far each centroid moved, followed by the farthest move in each group."""
    k = len(centroids)
    for slot in range(k):
        centroid, group = bounds.order[slot], k + slot // bounds.group_size
        slot_of[centroid] = slot
        drift[centroid] = np.sqrt(squared_gap(centroids, centroid, bounds.previous, centroid)) * ROUND_UP
        drift[group] = max(drift[group], drift[centroid])


@inlined
def queue_doubtful(
    bounds: Bounds, drift: Floats, slot_of: Ints, labels: Ints, squared: Floats, work: Work, starts: Ints
) -> Any:
    """Loosen the bounds by the drift, and queue the rows whose label they no longer prove.

    The queue is sorted by label: rows of one cluster doubt the same groups, so a tile of them needs few.
    """
    k, columns = len(slot_of), bounds.lower.shape[1]
    every_group = (1 << -(-k // bounds.group_size)) - 1
    for row in range(len(labels)):
        label = np.uintp(labels[row])
        upper = octet_of(np.sqrt(np.float32(squared[row] + 1e-30)) * ROUND_UP + drift[label])
        cleared = 0
        for group in range(0, columns, OCTET):
            at = row * columns + group
            lower = (load_octet(bounds.lower, at) - load_octet(drift, k + group)) * octet_of(ROUND_DOWN)
            store(bounds.lower, at, lower)
            cleared |= bits_less(upper, lower) << group
        work.doubts[row], work.rival[row] = every_group & ~cleared, np.inf
        starts[np.uintp(slot_of[label] + 1)] += work.doubts[row] != 0
    for slot in range(k):
        starts[slot + 1] += starts[slot]
    for row in range(len(labels)):
        if work.doubts[row]:
            home = np.uint32(slot_of[np.uintp(labels[row])])
            work.doubts[row] |= 1 << (home // np.uint32(bounds.group_size))
            work.queue[np.uintp(starts[home])] = row
            starts[home] += 1
    return starts[k]


@inlined
def screen_tile(
    screen: Screen, rows: Rows, bounds: Bounds, work: Work, first: int, start: int, count: int, labels: Ints
) -> None:
    """Give each row of one tile a candidate label and a bound on its rivals, and renew its groups' bounds."""
    slots, size, lanes = len(screen.norms), bounds.group_size, work.lanes
    doubts = 0
    for lane in range(count):
        doubts |= work.doubts[np.uintp(work.queue[np.uintp(start + lane)] - first)]
    norms = load_tile(screen, rows, work.queue, start, count)

    best, second, winner = lanes_of(np.inf), lanes_of(np.inf), lanes_of(0)
    home, home_second = lanes_of(0), lanes_of(np.inf)
    groups = -(-slots // size)
    for group in range(groups):
        if doubts >> group & 1:
            low, high, slot = best_two(screen, rows.values.shape[1], group * size, min(slots, (group + 1) * size))
            home, home_second = if_less(low, best, lanes_of(group), home), if_less(low, best, high, home_second)
            best, second, winner = keep_best_two(low, slot, best, if_less(high, second, high, second), winner)
            store(lanes, (2 + group) * LANES, low)
    store(lanes, 0, winner)
    store(lanes, LANES, second + norms)
    for lane in range(count):
        row = np.uintp(work.queue[np.uintp(start + lane)])
        labels[row] = bounds.order[np.uintp(np.int32(lanes[0, lane]))]
        work.rival[np.uintp(np.intp(row) - first)] = lanes[1, lane]

    for group in range(groups if bounds.lower.size else 0):
        if doubts >> group & 1:
            away, zero = home - lanes_of(group), lanes_of(0.0)
            low = norms + if_less(zero, away * away, load_lanes(lanes, (2 + group) * LANES), home_second)
            store(lanes, 0, root(if_less(zero, low, low, zero)))
            for lane in range(count):
                bounds.lower[np.uintp(work.queue[np.uintp(start + lane)]), group] = lanes[0, lane]


@inlined
def tally_rows(
    rows: Rows,
    centroids: Floats,
    rank: Ints,
    bounds: Bounds,
    rival: Floats,
    first: int,
    last: int,
    labels: Ints,
    squared: Floats,
    tally: Floats,
) -> None:
    for at in range(last - first):
        row = np.uintp(first + at)
        label = int(labels[row])
        distance = squared_distance(rows, first + at, centroids, label)
        if not distance < rival[at]:
            label, distance = settle(rows, first + at, centroids, rank, bounds, label, distance, tally)
            labels[row] = label
        squared[row], weight = distance, weight_of(rows, first + at)
        add_row(rows, first + at, weight, tally, label)
        tally[np.uintp(label), WEIGHT] += weight
        tally[np.uintp(label), ERROR] += weight * distance
        tally[np.uintp(label), COUNT] += 1


@inlined
def settle(
    rows: Rows, row: int, centroids: Floats, rank: Ints, bounds: Bounds, label: int, distance: float, tally: Floats
) -> tuple[int, float]:
    """Decide a close call in float64, among the groups that the bounds leave open."""
    k, size, reach = len(centroids), bounds.group_size, np.sqrt(distance) * ROUND_UP
    candidate, tied = label, False
    for group in range(-(-k // size)):
        if bounds.lower.size and bounds.lower[row, group] > reach:
            continue
        for slot in range(group * size, min(k, (group + 1) * size)):
            other = bounds.order[slot]
            gap = squared_distance(rows, row, centroids, other)
            if other != label and gap <= distance:
                tied = gap == distance
                if not tied or rank[other] < rank[label]:
                    label, distance = other, gap
    if label != candidate:
        for group in range(bounds.lower.shape[1]):
            bounds.lower[row, group] = 0  # They left the candidate out, and it is a rival now.
    tally[label, TIES] += tied
    return label, distance
