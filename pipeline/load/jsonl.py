"""JSON Lines: one object a line. Arrow parses each block; Python takes those whose values change type."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from pipeline.config.settings import Input
from pipeline.errors import InputError
from pipeline.load.arrays import from_strings
from pipeline.load.columns import Column, Kind, usable_names
from pipeline.load.reader import Part, Request
from pipeline.load.text import BLOCK_BYTES, Block, Text
from pipeline.load.textual import TextReader
from pipeline.load.typed import describe_lists

VECTOR = pa.list_(pa.float64())


class JsonLinesReader(TextReader):
    def __init__(self, text: Text, settings: Input) -> None:
        super().__init__(text, settings)
        self.types: dict[str, pa.DataType] = {}
        objects = [found for _, found in self._objects(text.head(BLOCK_BYTES))]
        keys = list(dict.fromkeys(key for found in objects for key in found))
        self.keys, self.has_rows = dict(zip(usable_names(keys), keys, strict=True)), bool(objects)
        self._look(objects, list(self.keys))

    def _objects(self, block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, line in enumerate(block.data.splitlines()):
            if not line.strip():
                continue
            try:
                found = json.loads(line)
            except (ValueError, RecursionError):
                found = None
            if not isinstance(found, dict):
                place, start = self.text.place(block.offset, index), line[:80].decode(errors="replace")
                raise InputError(f"{place}: JSON Lines has one whole object on each line, but this is {start!r}.")
            yield index, found

    def _look(self, objects: list[dict[str, Any]], names: Sequence[str]) -> None:
        present: dict[str, list[Any]] = {self.keys[name]: [] for name in names}
        for found in objects:
            for key, value in found.items():
                if value is not None and key in present:
                    present[key].append(value)
        samples = {name: present[self.keys[name]] for name in names}
        self.types |= {name: _stored_type(values) for name, values in samples.items()}
        samples = {name: values[:: len(values) // 1000 + 1] for name, values in samples.items()}
        self.learn(
            {
                name: [_spelled(value) or "" for value in values[: 1 if self.types[name] == VECTOR else None]]
                for name, values in samples.items()
            }
        )
        for name, values in samples.items():
            if lists := [value for value in values if _is_vector(value)]:
                self.columns[name] = describe_lists(name, [len(value) for value in lists])
            elif any(isinstance(value, list | dict) for value in values) and self.columns[name].kind is Kind.TEXT:
                self.columns[name] = Column(name, Kind.OTHER)

    def stored_type(self, name: str) -> pa.DataType:
        return self.types[name]

    def look_further(self, names: Sequence[str]) -> None:
        blocks = self.text.all_blocks() if names else ()
        for block in blocks:
            self._look([found for _, found in self._objects(block)], names)
            if not (names := [name for name in names if self.columns[name].kind is Kind.EMPTY]):
                return

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        import pyarrow.json as arrow_json

        by_kind = {Kind.VECTOR: VECTOR, Kind.BOOLEAN: pa.bool_()}
        types = {column.name: by_kind.get(column.kind, pa.float64()) for column in request.numbers}
        types |= {name: self.types[name] for name in request.verbatim}
        schema = pa.schema({self.keys[name]: stored for name, stored in types.items()})
        parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        for block in self.text.blocks(part):
            options = arrow_json.ReadOptions(use_threads=not part.small, block_size=len(block.data) + 1)
            try:
                table = arrow_json.read_json(pa.py_buffer(block.data), options, parsing)
                table.validate(full=True)
            except pa.ArrowInvalid:
                table = None
            yield table.rename_columns(list(types)) if table and types else self._parse_closely(block, request, types)

    def _parse_closely(self, block: Block, request: Request, types: dict[str, pa.DataType]) -> pa.Table:
        """Numbers come as text, for the tolerant parser."""
        rows, arrays = list(self._objects(block)), {}
        for name, stored in types.items():
            values = [found.get(self.keys[name]) for _, found in rows]
            if stored == pa.string() or (stored != VECTOR and name not in request.verbatim):
                arrays[name] = from_strings([_spelled(value) for value in values])
                continue
            for (line, _), value in zip(rows, values, strict=True):
                if value is not None and _stored_type([value]) not in _FITS.get(stored, (stored,)):
                    place = self.text.place(block.offset, line)
                    raise InputError(f"{place}, column {name!r}: {value!r:.80} is not {stored} like the first values.")
            arrays[name] = pa.array(values, stored)
        return pa.table(arrays) if arrays else pa.table({"": pa.nulls(len(rows))}).select([])

    def lines_of_rows(self, block: Block) -> list[int]:
        return [index for index, line in enumerate(block.data.splitlines()) if line.strip()]


_FITS = {pa.float64(): (pa.float64(), pa.int64())}


def _is_vector(value: object) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {int, float, type(None)}


def _stored_type(values: Sequence[Any]) -> pa.DataType:
    """The type that holds these values exactly. Text, if nothing else does."""
    types = set(map(type, values))
    if types == {bool}:
        return pa.bool_()
    if types == {int} and max(map(abs, values)) < 2**63:
        return pa.int64()
    if float in types and types <= {int, float} and all(abs(value) < 2**53 for value in values if type(value) is int):
        return pa.float64()
    return VECTOR if types == {list} and all(map(_is_vector, values)) else pa.string()


def _spelled(value: object) -> str | None:
    if isinstance(value, float):
        return f"{value:.17e}" if "e" not in repr(value) and len(repr(value).partition(".")[2]) == 3 else repr(value)
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
