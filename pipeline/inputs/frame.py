"""Tables in memory: pandas DataFrames and Arrow tables."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pipeline.inputs.reader import Request, Span
from pipeline.inputs.typed import TypedReader


class FrameReader(TypedReader):
    def __init__(self, frame: Any) -> None:
        self.table = frame if isinstance(frame, pa.Table) else _from_pandas(frame)
        super().__init__("the table", self.table.schema, self.table.num_rows)

    def read(self, span: Span, request: Request) -> Iterator[pa.Table]:
        yield self.select(self.table.slice(span.start, span.stop - span.start), request.names)


def _from_pandas(frame: Any) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    arrays = []
    for _, series in frame.items():
        try:
            arrays.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError):  # mixed objects, which matter only if asked for
            arrays.append(pa.array(series.astype("string"), from_pandas=True))
    return pa.Table.from_arrays(arrays, [str(name) for name in frame.columns])
