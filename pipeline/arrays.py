"""The kinds of array that the package passes around, and cheap conversions between numpy and Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def to_arrow(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Like `pa.array`, which imports pandas on its first call and so adds a third of a second to every job."""
    nulls = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [nulls, pa.py_buffer(data)])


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
