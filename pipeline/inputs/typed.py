"""Formats that store their columns' types: Parquet, Feather, NumPy arrays and tables in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.arrays import to_arrow
from pipeline.inputs.columns import Column, Kind, usable_names
from pipeline.inputs.convert import is_number, is_number_list, is_text, plain_type
from pipeline.inputs.files import InputFile
from pipeline.inputs.reader import TABLE_BYTES, Part, Reader, Request


def describe_type(name: str, stored: pa.DataType) -> Column:
    if is_number_list(stored) and pa.types.is_fixed_size_list(stored):
        return Column(name, Kind.VECTOR, stored.list_size)
    if is_number_list(stored) or pa.types.is_null(stored):
        return Column(name, Kind.EMPTY)  # only the values can tell a list's width
    tests = {
        Kind.NUMBER: is_number,
        Kind.BOOLEAN: pa.types.is_boolean,
        Kind.TEXT: is_text,
        Kind.DATE: pa.types.is_temporal,
    }
    return Column(name, next((kind for kind, test in tests.items() if test(stored)), Kind.OTHER))


def describe_lists(name: str, lengths: Sequence[int]) -> Column:
    """Lists are vectors when nearly all have one length. Reading reports the exceptions."""
    width, count = Counter(lengths).most_common(1)[0]
    odd = len(lengths) - count
    is_vector = width and odd <= max(len(lengths) // 10, count > 1)
    return Column(name, Kind.VECTOR, width) if is_vector else Column(name, Kind.OTHER)


@lru_cache(maxsize=8)  # the files of a folder nearly always share their schema
def _describe(names: tuple[str, ...], types: tuple[pa.DataType, ...]) -> dict[str, Column]:
    return {
        name: describe_type(name, plain_type(stored)) for name, stored in zip(usable_names(names), types, strict=True)
    }


class TypedReader(Reader):
    def __init__(self, path: str, schema: pa.Schema, rows: int) -> None:
        self.path, self.rows, self.has_rows = path, rows, rows > 0
        self.stored_names, self.types = tuple(schema.names), tuple(schema.types)
        self.columns = dict(_describe(self.stored_names, self.types))
        self.positions = {name: position for position, name in enumerate(self.columns)}

    def stored_type(self, name: str) -> pa.DataType:
        return plain_type(self.types[self.positions[name]])

    def parts(self, request: Request) -> list[Part]:
        step = max(1, TABLE_BYTES // request.row_bytes)
        return [Part(start, min(start + step, self.rows), True, start) for start in range(0, self.rows, step)]

    def look_further(self, names: Sequence[str]) -> None:
        for name in (name for name in names if is_number_list(self.stored_type(name))):
            request = Request([Column(name, Kind.VECTOR, width=8192)], [])  # assume long lists, to read few at a time
            tables = (table for part in self.parts(request) for table in self.read(part, request))
            if lists := next(filter(len, (table[name].drop_null() for table in tables)), None):
                self.columns[name] = describe_lists(name, [len(values) for values in lists[:500]])

    def select(self, table: pa.Table, names: list[str]) -> pa.Table:
        selected = table.select([self.positions[name] for name in names])
        return selected.rename_columns(names) if names else selected


class FrameReader(TypedReader):
    def __init__(self, frame: Any) -> None:
        self.table = frame if isinstance(frame, pa.Table) else _from_pandas(frame)
        super().__init__("the table", self.table.schema, self.table.num_rows)

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        yield self.select(self.table.slice(part.start, part.stop - part.start), request.names)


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


class ParquetReader(TypedReader):
    def __init__(self, file: InputFile) -> None:
        self.file, self.metadata = file, None
        with file.open() as stream:
            parquet = self._open(stream)
            self.metadata = parquet.metadata
            super().__init__(file.path, parquet.schema_arrow, parquet.metadata.num_rows)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"metadata": None}  # a footer can be megabytes: too much to send with every piece

    def _open(self, stream: pa.NativeFile, buffer_size: int = 0) -> Any:
        import pyarrow.parquet as pq

        return pq.ParquetFile(
            stream,
            metadata=self.metadata,
            buffer_size=buffer_size,
            pre_buffer=False,  # it would hold on to everything read so far
            coerce_int96_timestamp_unit="us",  # nanoseconds overflow after the year 2262
            page_checksum_verification=True,
        )

    @staticmethod
    def _row_bytes(group: Any, request: Request) -> int:
        """Verbatim text can be of any length, but is no longer than the whole stored row."""
        return request.row_bytes + (int(group.total_byte_size) // max(group.num_rows, 1) if request.verbatim else 0)

    def parts(self, request: Request) -> list[Part]:
        """One part per row group, except that tiny groups go together."""
        assert self.metadata is not None
        parts, start, first_row, rows, size = [], 0, 0, 0, 0
        for stop in range(1, self.metadata.num_row_groups + 1):
            group = self.metadata.row_group(stop - 1)
            rows += group.num_rows
            size += group.num_rows * self._row_bytes(group, request)
            if size >= TABLE_BYTES // 8 or stop == self.metadata.num_row_groups:
                parts.append(Part(start, stop, size <= 2 * TABLE_BYTES, first_row))
                start, first_row, size = stop, rows, 0
        return parts

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        names = sorted(request.names, key=self.positions.__getitem__)
        wanted = [self.stored_names[self.positions[name]] for name in names]
        buffer_size = 0 if part.small else min(1 << 20, TABLE_BYTES // max(len(names), 1))
        with self.file.open() as stream:
            parquet, groups = self._open(stream, buffer_size), range(part.start, part.stop)
            row_bytes = max(self._row_bytes(parquet.metadata.row_group(group), request) for group in groups)
            by_name = len(set(self.stored_names)) == len(self.stored_names)
            batch_rows = max(1, TABLE_BYTES // row_bytes)
            for batch in parquet.iter_batches(batch_rows, groups, wanted if by_name else None, not part.small):
                table = pa.Table.from_batches([batch])
                if not by_name:
                    yield self.select(table, names)
                else:
                    yield table if batch.schema.names == names else table.select(wanted).rename_columns(names)


class FeatherReader(TypedReader):
    def __init__(self, file: InputFile) -> None:
        self.file = file
        with file.open() as stream:
            feather = pa.ipc.open_file(stream)
            super().__init__(
                file.path, feather.schema, rows=min(1, feather.num_record_batches)
            )  # the count is not stored

    def parts(self, request: Request) -> list[Part]:
        return [Part(0, 0, small=self.file.size < TABLE_BYTES // 32)]

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        step = max(1, TABLE_BYTES // request.row_bytes)
        with self.file.open() as stream:
            feather = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=not part.small))
            for index in range(feather.num_record_batches):
                table = self.select(pa.Table.from_batches([feather.get_batch(index)]), request.names)
                table.validate(full=True)  # Arrow trusts the file's offsets, and crashes on damaged ones
                yield from (pa.Table.from_batches([batch]) for batch in table.to_batches(step))


class NumpyReader(TypedReader):
    """One column, named x: numbers for a 1-D array, vectors for a 2-D one."""

    def __init__(self, file: InputFile) -> None:
        self.file, npy = file, np.lib.format
        with file.open() as stream:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            try:
                self.shape, self.by_column, self.dtype = read_header(stream)
            except (SyntaxError, TokenError, TypeError) as error:
                raise ValueError("its header is damaged") from error
            self.offset = stream.tell()
        if self.dtype.kind not in "biuf" or len(self.shape) not in (1, 2) or 0 in self.shape[1:]:
            raise ValueError(f"it holds {self.dtype} in the shape {self.shape}, not a 1-D or 2-D array of numbers")
        self.width = self.shape[1] if len(self.shape) == 2 else 1
        if file.size < self.offset + self.shape[0] * self.width * self.dtype.itemsize:
            raise ValueError(f"it is cut short: there are too few bytes for its shape, {self.shape}")
        super().__init__(file.path, self._table(np.empty(0, self.dtype)).schema, self.shape[0])

    def _table(self, values: Any) -> pa.Table:
        flat = to_arrow(values.view(np.uint8) if values.dtype == bool else values)
        column = flat if len(self.shape) == 1 else pa.FixedSizeListArray.from_arrays(flat, self.width)
        return pa.Table.from_arrays([column], ["x"])

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        rows, size = part.stop - part.start, self.dtype.itemsize
        with self.file.open() as stream:

            def stretch(start: int, count: int) -> Any:
                return np.frombuffer(stream.read_at(count * size, self.offset + start * size), self.dtype, count)

            if self.by_column:
                values = np.column_stack([stretch(index * self.rows + part.start, rows) for index in range(self.width)])
            else:
                values = stretch(part.start * self.width, rows * self.width)
        yield self.select(self._table(values), request.names)
