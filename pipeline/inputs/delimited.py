"""CSV and its relatives. Arrow parses each block; only a block that it cannot take as it is gets a closer look."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.csv as arrow_csv

from pipeline.config.settings import Input
from pipeline.errors import InputError, Problem, SettingsError
from pipeline.inputs.cells import NUMBER_LIST
from pipeline.inputs.columns import Column, Kind, check_column_count, usable_names
from pipeline.inputs.dialect import Dialect, Record, usual_width
from pipeline.inputs.layout import UNCLEAR_HEADER, Shape, find_footer, find_header
from pipeline.inputs.nulls import empty_as_null
from pipeline.inputs.reader import Request, Span, with_notes
from pipeline.inputs.text import MAX_LINE, SAMPLE_BYTES, TOO_LONG, Text, TextBlock, count_lines, line_start
from pipeline.inputs.textual import TextReader
from pipeline.inputs.typed import describe_lists

Types = dict[str, pa.DataType]


class DelimitedReader(TextReader):
    def __init__(self, text: Text, settings: Input) -> None:
        super().__init__(text, settings)
        head = text.head(4 * SAMPLE_BYTES)
        self.dialect = dialect = Dialect.of(head.data, settings)
        self.base_style = replace(self.base_style, doubt_points=dialect.delimiter == ";")
        rows = list(dialect.records(dialect.tidy(head.data)))
        if not rows:
            raise InputError(f"{self.path} is empty.")
        check_column_count(usual_width(rows))
        self.names, first_line = self._read_header(rows, settings.header_row)
        start = text.start + line_start(head.data, first_line)
        self.text = replace(text, start=start, delimiter=dialect.delimiter.encode())

        rows = [row for row in rows if row.line >= first_line]
        self.has_rows = bool(rows) or not head.is_last
        if not head.is_last:
            rows += [row for spot in self.text.spots() for row in dialect.records(dialect.tidy(spot))]
        sample = [row.cells for row in rows if len(row.cells) == len(self.names)] or [[""] * len(self.names)]
        self.learn(dict(zip(self.names, zip(*sample, strict=True), strict=True)), head.is_last)

    def _read_header(self, rows: list[Record], header_row: int | None) -> tuple[list[str], int]:
        """The column names, and the line where the data start."""
        if header_row is None:
            first, has_header = find_header(rows, self.base_style)
            self.notes += _skipped(rows[:first], "above")
        else:
            first, has_header = sum(row.line < header_row - 1 for row in rows), header_row > 0
            if first == len(rows):
                raise SettingsError(Problem("input.header_row", f"{header_row} is past the top rows of {self.path}."))
        top, below = rows[first], rows[first + 1 :]
        if not has_header:
            return [f"x{index}" for index in range(usual_width(rows[first:]))], top.line
        numbers = sum(self.base_style.kind_of(cell) is Kind.NUMBER for cell in top.filled)
        if header_row is None and 2 * numbers > len(top.filled):
            self.notes.append(f"took the numbers on line {top.line + 1} as column names. If not, set input.header_row")
        names = [top.cells[0].removeprefix("# "), *top.cells[1:]]
        if below and len(below[0].cells) != len(names) != (width := usual_width(below)):
            names = self._fit_header(top, [row.cells for row in below if len(row.cells) == width])
        if below and not "".join(below[0].filled).strip("-"):  # a rule under the names, or a row of no units
            self.notes += _skipped(below[:1], "above")
            top = below[0]
        return usable_names(names), top.line + top.lines

    def _fit_header(self, header: Record, body: list[list[str]]) -> list[str]:
        names, width, delimiter = header.cells, len(body[0]), self.dialect.delimiter
        if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt writes it
            return names[1:]
        if not "".join([*names[width:], *(cell for cells in body for cell in cells[len(names) :])]).strip():
            return [*names, *[""] * width][:width]  # only trailing separators differ
        if delimiter in " \t" and width == len(names) + 1 > 2 and _look_like_row_names([cells[0] for cells in body]):
            return ["", *names]
        raise InputError(
            f"{self.text.place(0, header.line)}: the header has {len(names)} cell(s), but the rows below "
            f"have {width} when split at {delimiter!r}. Check input.delimiter. {UNCLEAR_HEADER}."
        )

    def describe(self, name: str, cells: Sequence[str]) -> Column:
        whole = (cell for cell in cells if NUMBER_LIST.match(cell) and "..." not in cell)  # numpy shortens long ones
        lengths = [len(cell[1:-1].replace(",", " ").split()) for cell in whole]
        if 2 * len(lengths) > len(cells) and (column := describe_lists(name, lengths)).width > 1:
            return column
        return super().describe(name, cells)

    def stored_type(self, name: str) -> pa.DataType:
        return pa.string()

    def cells_in(self, block: TextBlock, names: Sequence[str]) -> dict[str, list[str]]:
        table = self._parse(block, Request([], names), threads=True, text_type=pa.binary())
        filled = {name: table[name].drop_null().unique()[:1000].to_pylist() for name in names}
        return {name: [cell.decode(errors="replace") for cell in cells] for name, cells in filled.items()}

    def read(self, span: Span, request: Request) -> Iterator[pa.Table]:
        for block in self.text.blocks(span):
            yield self._parse(block, request, threads=not span.small, text_type=pa.string())

    def _parse(self, block: TextBlock, request: Request, threads: bool, text_type: pa.DataType) -> pa.Table:
        data, notes = self._data_rows(block)
        as_text = dict.fromkeys(request.names, text_type) or {self.names[0]: pa.binary()}
        decimal, typed = self._arrow_types(request)
        for types in (as_text | typed, as_text):  # numbers that stay text go on to the tolerant parser
            try:
                table = self._arrow(data, types, decimal, threads)
            except pa.ArrowInvalid:
                continue
            if not self._may_have_misread(data, table):
                return with_notes(table, notes).select(request.names)
            break
        data = b"".join(self._checked_rows(block, data, as_text))
        return with_notes(self._arrow(data, as_text, decimal, threads), notes).select(request.names)

    def _arrow_types(self, request: Request) -> tuple[str, Types]:
        """The columns that Arrow can convert by itself, and their decimal mark."""
        styles = {column.name: self.style(column.name) for column in request.numbers}
        marks = {name: style.decimal or "." for name, style in styles.items() if style.plain}
        decimal = max(".,", key=list(marks.values()).count)
        typed = {name: pa.float64() for name, mark in marks.items() if mark == decimal}
        return decimal, typed | {column.name: pa.bool_() for column in request.numbers if column.kind is Kind.BOOLEAN}

    def _arrow(self, data: bytes, types: Types, decimal: str, threads: bool) -> pa.Table:
        missing = [spelled for word in self.base_style.missing for spelled in (word, word.upper(), word.title())]
        table = arrow_csv.read_csv(
            pa.py_buffer(data or b"\n"),
            arrow_csv.ReadOptions(column_names=self.names, use_threads=threads, block_size=MAX_LINE),
            arrow_csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[" ", *missing], decimal_point=decimal
            ),
        )
        # Arrow's own switch for null strings would also take an id such as "NA".
        return pa.table({name: empty_as_null(table[name]) for name in types})

    def _may_have_misread(self, data: bytes, table: pa.Table) -> bool:
        """Arrow lets a stray quote swallow the rows after it, and takes a row of bare separators for data."""
        if b'"' in data and count_lines(data) + (data[-1] not in b"\r\n") > len(table):
            return True
        is_complete = any(not column.null_count and column.type == pa.float64() for column in table.columns)
        return not is_complete and self.dialect.may_have_blank_rows(data)

    def _checked_rows(self, block: TextBlock, data: bytes, types: Types) -> Iterator[bytes]:
        """The rows that are not blank. A broken one is an error."""
        lines = data.splitlines(keepends=True)
        for row in self.dialect.records(data):
            text = b"".join(lines[row.line : row.line + row.lines])
            if fault := self._fault(row, text, types):
                raise InputError(f"{self.text.place(block.offset, row.line)}: {fault}")
            yield text

    def _fault(self, row: Record, text: bytes, types: Types) -> str | None:
        if len(text) > MAX_LINE:
            return TOO_LONG
        if row.lines > 1 and not self.dialect.is_well_quoted(text):
            return 'a quote opens here and is not closed at the end of a cell. Write a quote within a cell as "".'
        if len(row.cells) != len(self.names):
            return (
                f"{text[:80].decode(errors='replace').strip()!r} has {len(row.cells)} cell(s), but the table has "
                f"{len(self.names)}. Is it cut short, or does a cell hold a {self.dialect.delimiter!r} without quotes?"
            )
        if not text.isascii() and text.decode(errors="replace").encode() != text:
            for name, cell in zip(self.names, row.cells, strict=True):
                if types.get(name) == pa.string() and "\N{REPLACEMENT CHARACTER}" in cell:
                    return f"column {name!r} is not UTF-8 text here. Set input.encoding, for example to cp1252."
        return None

    def _data_rows(self, block: TextBlock) -> tuple[bytes, list[str]]:
        """A block's text without the footer, and a note if there was one."""
        data = self.dialect.tidy(block.data)
        if (quote := self.text.open_quote(data, len(data))) is not None:
            place = self.text.place(block.offset, count_lines(data[:quote]))
            raise InputError(f"{place}: a quote opens here and is never closed.")
        if not block.is_last:
            return data, []
        start = self.text.record_start(data, max(0, len(data) - SAMPLE_BYTES))
        numeric = {index for index, name in enumerate(self.names) if name in self.styles}
        shape = Shape(len(self.names), numeric, self.base_style)
        if footer := find_footer(list(self.dialect.records(data[start:])), shape):
            data = data[: start + line_start(data[start:], footer[0].line)]
        return data, [f"{self.path}: {note}" for note in _skipped(footer, "below")]

    def lines_of_rows(self, block: TextBlock) -> list[int]:
        return [row.line for row in self.dialect.records(self._data_rows(block)[0])]


def _skipped(rows: Sequence[Record], where: str) -> list[str]:
    return [f"skipped {len(rows)} row(s) {where} the table, starting with {rows[0].filled[0][:60]!r}"] if rows else []


def _look_like_row_names(cells: list[str]) -> bool:
    """R's `write.table` gives them no name in the header. They are words, or count from 1."""
    is_counter = cells == [str(number + 1) for number in range(len(cells))]
    return is_counter or (len(set(cells)) == len(cells) and all(cell[:1].isalpha() for cell in cells))
