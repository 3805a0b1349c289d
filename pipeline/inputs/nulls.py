"""Finding and making nulls in Arrow arrays."""

import numpy as np
import pyarrow as pa


def empty_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """For a freshly parsed column of text, which has no nulls yet."""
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
