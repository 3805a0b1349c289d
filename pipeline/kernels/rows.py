"""Rows as the kernels see them, and the one definition of the distance from a row to a point."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.kernels.compiler import inlined, kernel
from pipeline.kernels.simd import OCTET, fma, load_octet, load_up_to, octet_of, store, total


class Rows(NamedTuple):
    """Row i in scaled space is `(values[i] - offset) * factor * gain[i]`, computed in float64 when it is read.

    Scaling late lets float32 input stay float32 in memory without rounding anything.
    """

    values: Floats  # (n, d), float32 or float64
    offset: Floats  # (padded d,)
    factor: Floats  # (padded d,), zero in the padding
    gain: Floats  # (n,), or empty for all ones
    weight: Floats  # (n,), or empty for all ones


def padded(points: Floats) -> Floats:
    """A float64 copy whose last axis is filled up with zeros to whole octets."""
    width = points.shape[-1]
    result = np.zeros((*points.shape[:-1], -(-width // OCTET) * OCTET))
    result[..., :width] = points
    return result


@inlined
def weight_of(rows: Rows, row: int) -> Any:
    return rows.weight[np.uintp(row)] if rows.weight.size else 1.0


@inlined
def scaled_octet(rows: Rows, row: int, feature: int) -> Any:
    width = rows.values.shape[1]
    raw = load_up_to(rows.values, row * width + feature, width - feature)
    scaled = (raw - load_octet(rows.offset, feature)) * load_octet(rows.factor, feature)
    return scaled * octet_of(rows.gain[np.uintp(row)]) if rows.gain.size else scaled


@inlined
def squared_distance(rows: Rows, row: int, points: Floats, point: int) -> Any:
    width = points.shape[1]
    squares = octet_of(0.0)
    for feature in range(0, width, OCTET):
        gap = scaled_octet(rows, row, feature) - load_octet(points, point * width + feature)
        squares = fma(gap, gap, squares)
    return total(squares)


@inlined
def squared_gap(a: Floats, i: int, b: Floats, j: int) -> Any:
    """The squared distance between padded points a[i] and b[j]."""
    width = a.shape[1]
    squares = octet_of(0.0)
    for feature in range(0, width, OCTET):
        gap = load_octet(a, i * width + feature) - load_octet(b, j * width + feature)
        squares = fma(gap, gap, squares)
    return total(squares)


@inlined
def add_row(rows: Rows, row: int, times: float, sums: Floats, target: int) -> None:
    """sums[target] += times * row"""
    for feature in range(0, rows.offset.size, OCTET):
        at = target * sums.shape[1] + feature
        store(sums, at, fma(scaled_octet(rows, row, feature), octet_of(times), load_octet(sums, at)))


@kernel
def squared_distances_to(rows: Rows, points: Floats, labels: Ints, squared: Floats) -> None:
    """Fill in each row's squared distance to the padded point that its label names."""
    for row in range(len(labels)):
        squared[row] = squared_distance(rows, row, points, labels[row])
