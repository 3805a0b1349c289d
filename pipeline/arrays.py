"""The kinds of array that the package passes around, and cheap conversions between numpy and Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Bits = NDArray[np.uint8]  # a mask packed by np.packbits


def to_arrow(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Like `pa.array`, which imports pandas on its first call and so adds a third of a second to every job."""
    nulls = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [nulls, pa.py_buffer(data)])


def from_strings(values: Sequence[str | None]) -> pa.Array:
    encoded = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = np.packbits(np.array([value is not None for value in values], bool), bitorder="little")
    buffers = [pa.py_buffer(data) for data in (present, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def to_numpy(array: pa.Array) -> tuple[NDArray[Any], Mask | None]:
    """The values of a number or boolean array, without pandas or a copy, and which are valid unless all are."""
    nulls, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))

    def bits(buffer: pa.Buffer) -> Mask:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), count=span.stop, bitorder="little")[span].view(bool)

    if not len(array):
        return np.empty(0), None
    if pa.types.is_boolean(array.type):
        values = bits(data)
    else:
        kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
        values = np.frombuffer(data, f"{kind}{array.type.byte_width}", span.stop)[span]
    return values, bits(nulls) if array.null_count else None
