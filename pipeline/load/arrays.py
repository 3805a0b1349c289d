"""Arrow arrays built from buffers, because `pa.array` and `pa.scalar` import pandas, which takes 0.3 s."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """A flat array of the same numbers."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(data)])


def from_strings(values: Sequence[str | None]) -> pa.Array:
    encoded = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = np.packbits(np.array([value is not None for value in values], bool), bitorder="little")
    buffers = [pa.py_buffer(data) for data in (present, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def empty_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """For a freshly parsed column, whose strings have no nulls yet."""
    if column.type not in (pa.string(), pa.binary()):
        return column
    chunks = []
    for cells in filter(len, column.chunks):
        _, offsets, data = cells.buffers()
        present = np.packbits(np.diff(np.frombuffer(offsets, np.int32, len(cells) + 1)) > 0, bitorder="little")
        chunks.append(pa.Array.from_buffers(cells.type, len(cells), [pa.py_buffer(present), offsets, data]))
    return pa.chunked_array(chunks, column.type)


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def first_true(mask: pa.Array) -> int | None:
    import pyarrow.compute as pc

    return int(pc.indices_nonzero(mask)[0].as_py()) if mask.true_count else None
