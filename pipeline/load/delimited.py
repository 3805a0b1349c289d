"""CSV and its relatives. Arrow parses each block; only a block that it cannot take as it is gets a closer look."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.csv as arrow_csv

from pipeline.config.settings import Input
from pipeline.errors import InputError, Problem, SettingsError
from pipeline.load.arrays import empty_as_null, from_strings, null_where
from pipeline.load.columns import Kind, usable_names
from pipeline.load.layout import (
    QUOTED,
    UNCLEAR_HEADER,
    Record,
    find_delimiter,
    find_footer,
    find_header,
    records,
    squeeze,
    usual_width,
)
from pipeline.load.reader import Part, Request, with_notes
from pipeline.load.text import MAX_LINE, SAMPLE_BYTES, Block, Text, count_lines
from pipeline.load.textual import TextReader


class DelimitedReader(TextReader):
    def __init__(self, text: Text, settings: Input) -> None:
        super().__init__(text, settings)
        head = text.head(2 * SAMPLE_BYTES + 256 * (settings.header_row or 0))
        if head.data.count(b"\0") * 20 > len(head.data):
            raise ValueError("it does not look like text. Set input.format or input.encoding")
        self._choose_dialect(head.data, settings)
        rows = list(records(self._tidy(head.data), self.delimiter))
        if not rows:
            raise InputError(f"{self.path} is empty.")
        self.names, start_line = self._read_header(rows, settings.header_row)
        self.positions = {name: index for index, name in enumerate(self.names)}
        start = text.start + sum(map(len, head.data.splitlines(keepends=True)[:start_line]))
        self.text = replace(text, start=start, delimiter=self.delimiter.encode())

        rows = [row for row in rows if row.line >= start_line]
        self.has_rows, self.seen_whole = bool(rows) or not head.is_last, head.is_last
        if not head.is_last:
            rows += [row for spot in self.text.spots() for row in records(self._tidy(spot), self.delimiter)]
        sample = [row.cells for row in rows if len(row.cells) == len(self.names)] or [[""] * len(self.names)]
        self.learn(dict(zip(self.names, zip(*sample, strict=True), strict=True)))

    def _choose_dialect(self, head: bytes, settings: Input) -> None:
        given = settings.delimiter or ("\t" if settings.format == "tsv" else None)
        self.delimiter = (given or find_delimiter(head, self.base_style)).replace("\\t", "\t")
        if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n':
            raise SettingsError(Problem("input.delimiter", 'must be one character, such as ";" or "\\t".'))
        separator = self.delimiter.encode()
        self.padded = separator not in b" \t" and head.count(separator + b" ") > 0.9 * head.count(separator)
        self.base_style = replace(self.base_style, doubt_points=self.delimiter == ";")

    def _tidy(self, data: bytes) -> bytes:
        """Without the spaces that belong to the separator."""
        if self.delimiter == " ":
            return squeeze(data)
        if not self.padded:
            return data
        separator = self.delimiter.encode()
        if b'"' not in data:
            return data.replace(separator + b" ", separator)
        return re.sub(b"(%b)|(?<=%b) " % (QUOTED, re.escape(separator)), rb"\1", data)

    def _read_header(self, rows: list[Record], header_row: int | None) -> tuple[list[str], int]:
        """The column names, and the line where the data start."""
        if header_row is None:
            first, has_header = find_header(rows, self.base_style)
        else:
            first, has_header = sum(row.line < header_row - 1 for row in rows), header_row > 0
            if first == len(rows):
                raise SettingsError(Problem("input.header_row", f"{self.path} has no rows from line {header_row} on."))
        top, below = rows[first], rows[first + 1 :]
        if first and header_row is None:
            self.notes.append(f"skipped {first} row(s) above the table, starting with {rows[0].filled[0][:60]!r}")
        if not has_header:
            return usable_names([f"x{index}" for index in range(usual_width(rows[first:]))]), top.line
        names = [top.cells[0].removeprefix("# "), *top.cells[1:]]
        if len(below) > 1 and (width := usual_width(below)) != len(names):
            names = self._fit_header(top, [row.cells for row in below if len(row.cells) == width])
        return usable_names(names), top.line + top.lines

    def _fit_header(self, header: Record, body: list[list[str]]) -> list[str]:
        names, width = header.cells, len(body[0])
        if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt writes it
            return names[1:]
        if not any(
            cell.strip() for cell in [*names[width:], *(cell for cells in body for cell in cells[len(names) :])]
        ):
            return [*names, *[""] * width][:width]  # only trailing separators differ
        if self.delimiter in " \t" and width == len(names) + 1 > 2 and len({cells[0] for cells in body}) == len(body):
            return ["", *names]  # R leaves out the name of its row names
        raise InputError(
            f"{self.text.place(0, header.line)}: the header has {len(names)} cell(s), but the rows have {width} when "
            f"split at {self.delimiter!r}. Check input.delimiter. {UNCLEAR_HEADER}."
        )

    def stored_type(self, name: str) -> pa.DataType:
        return pa.string()

    def look_further(self, names: Sequence[str]) -> None:
        if self.seen_whole or not names:
            return
        import pyarrow.compute as pc

        missing = from_strings(sorted(self.base_style.missing))
        for block in self.text.all_blocks():
            table = self._parse(block, Request([], names), threads=True, text_type=pa.binary())
            for name in names:
                cells = pc.unique(table[name]).drop_null()
                cells = from_strings([cell.decode(errors="replace").strip() for cell in cells[:1000].to_pylist()])
                self.learn({name: null_where(pc.is_in(cells, missing), cells).drop_null().to_pylist()})
            if not (names := [name for name in names if self.columns[name].kind is Kind.EMPTY]):
                return

    def read(self, part: Part, request: Request) -> Iterator[pa.Table]:
        for block in self.text.blocks(part):
            yield self._parse(block, request, threads=not part.small, text_type=pa.string())

    def _parse(self, block: Block, request: Request, threads: bool, text_type: pa.DataType) -> pa.Table:
        data, notes = self._data_rows(block)
        as_text = dict.fromkeys(request.names, text_type) or {self.names[0]: pa.binary()}
        decimal, typed = self._arrow_types(request)
        try:
            table = self._arrow(data, as_text | typed, decimal, threads)
            is_regular = not self._may_hide_rows(data, table)
        except pa.ArrowInvalid:
            table, is_regular = None, False
        if not is_regular:
            table = self._parse_closely(block, data, as_text, threads)
        return with_notes(table.select(request.names), notes)

    def _arrow_types(self, request: Request) -> tuple[str, dict[str, pa.DataType]]:
        """The columns that Arrow can convert by itself, and their decimal mark."""
        styles = {column.name: self.style(column.name) for column in request.numbers}
        marks = {name: style.decimal or "." for name, style in styles.items() if style.plain}
        decimal = max(".,", key=list(marks.values()).count)
        typed = {name: pa.float64() for name, mark in marks.items() if mark == decimal}
        return decimal, typed | {column.name: pa.bool_() for column in request.numbers if column.kind is Kind.BOOLEAN}

    def _arrow(self, data: bytes, types: dict[str, pa.DataType], decimal: str, threads: bool) -> pa.Table:
        if not data or data.isspace():
            return pa.table({name: pa.nulls(0, stored) for name, stored in types.items()})
        missing = {spelled for word in self.base_style.missing for spelled in (word, word.upper(), word.title())}
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=self.names, use_threads=threads, block_size=MAX_LINE),
            arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[" ", *missing], decimal_point=decimal
            ),
        )
        # Arrow's own switch for null strings would also take an id such as "NA".
        return pa.table({name: _empty_as_null(table[name]) for name in types})

    def _may_hide_rows(self, data: bytes, table: pa.Table) -> bool:
        """Arrow takes a row of bare separators for data, and lets a stray quote swallow the rows after it."""
        if b'"' in data and count_lines(data) + (data[-1] not in b"\r\n") > len(table):
            return True
        blank = rb'[ \t"%b]++(?:[\r\n]|$)' % re.escape(self.delimiter.encode())
        has_numbers = any(
            not column.null_count and column.type in (pa.float64(), pa.bool_()) for column in table.columns
        )
        line_end = b"\n" if b"\n" in data else b"\r"
        return not has_numbers and bool(re.match(blank, data) or re.search(line_end + blank, data))

    def _parse_closely(self, block: Block, data: bytes, types: dict[str, pa.DataType], threads: bool) -> pa.Table:
        """Drop blank rows, report broken ones, and leave the numbers as text for the tolerant parser."""
        lines, kept = data.splitlines(keepends=True), []
        for row in records(data, self.delimiter):
            kept.append(b"".join(lines[row.line : row.line + row.lines]))
            if fault := self._fault(row, kept[-1], types):
                raise InputError(f"{self.text.place(block.offset, row.line)}: {fault}")
        return self._arrow(b"".join(kept), types, ".", threads)

    def _fault(self, row: Record, text: bytes, types: dict[str, pa.DataType]) -> str | None:
        if len(text) > MAX_LINE:
            return f"the row is over the limit of {MAX_LINE >> 20} MB, or a quote is never closed."
        if row.lines > 1:
            try:
                list(csv.reader([text.decode(errors="replace")], delimiter=self.delimiter, strict=True))
            except csv.Error:
                return 'a quote opens here and is not closed at the end of a cell. Write a quote within a cell as "".'
        if len(row.cells) != len(self.names):
            return (
                f"the row has {len(row.cells)} cell(s), but the table has {len(self.names)}: "
                f"{text[:80].decode(errors='replace').strip()!r}. Is it cut short, or is a {self.delimiter!r} not in quotes?"
            )
        if not text.isascii() and text.decode(errors="replace").encode() != text:
            for name in (name for name, stored in types.items() if stored == pa.string()):
                if "\N{REPLACEMENT CHARACTER}" in row.cells[self.positions[name]]:
                    return f"column {name!r} is not UTF-8 text here. Set input.encoding, for example to cp1252."
        return None

    def _data_rows(self, block: Block) -> tuple[bytes, list[str]]:
        """A block's text without the footer, and a note if there was one."""
        data, notes = self._tidy(block.data), []
        if block.is_last:
            start = self.text.record_start(data, max(0, len(data) - SAMPLE_BYTES // 2))
            rows = list(records(data[start:], self.delimiter))
            numeric = {self.positions[name] for name in self.styles}
            if footer := rows[find_footer(rows, len(self.names), numeric, self.base_style) :]:
                data = data[: start + sum(map(len, data[start:].splitlines(keepends=True)[: footer[0].line]))]
                notes = [
                    f"{self.path}: skipped {len(footer)} row(s) below the table, starting with {footer[0].filled[0][:60]!r}"
                ]
        if (quote := self.text.open_quote(block.data, len(block.data))) is not None and not self.padded:
            raise InputError(f"{self.text.place(block.offset + quote)}: a quote opens here and is never closed.")
        return data, notes

    def lines_of_rows(self, block: Block) -> list[int]:
        return [row.line for row in records(self._data_rows(block)[0], self.delimiter)]


def _empty_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type not in (pa.string(), pa.binary()):
        return column
    return pa.chunked_array([empty_as_null(chunk) for chunk in column.chunks], column.type)
