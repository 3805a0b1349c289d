"""What delimited text and JSON Lines share: kinds judged from sampled cells, and rows found by their line."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from pipeline.config.settings import Input
from pipeline.load.cells import NumberStyle, describe, note_on_units, number_styles
from pipeline.load.columns import Kind
from pipeline.load.reader import Part, Reader, Request
from pipeline.load.text import Block, Text


class TextReader(Reader):
    notes: list[str]

    def __init__(self, text: Text, settings: Input) -> None:
        self.text, self.path, self.base_style = text, text.file.path, NumberStyle.of(settings)
        self.columns, self.styles = {}, dict[str, NumberStyle]()
        self.notes = [f"read as {text.encoding} text"] if text.encoding == "cp1252" and not settings.encoding else []

    def learn(self, samples: Mapping[str, Sequence[str]]) -> None:
        """Judge columns by a sample of their cells."""
        numbers = {}
        for name, cells in samples.items():
            self.columns[name] = column = describe(name, cells, self.base_style)
            if column.kind is Kind.NUMBER:
                numbers[name] = cells
            elif column.kind is Kind.TEXT:
                self.notes += note_on_units(name, cells)
        self.styles |= number_styles(numbers, self.base_style)

    def style(self, name: str) -> NumberStyle:
        return self.styles.get(name, self.base_style)

    def parts(self, request: Request) -> list[Part]:
        return self.text.parts()

    @abstractmethod
    def lines_of_rows(self, block: Block) -> list[int]:
        """The line that each of a block's rows starts on, from 0."""

    def place(self, part: Part, row: int) -> str:
        for block in self.text.blocks(part):
            lines = self.lines_of_rows(block)
            if row < len(lines):
                return self.text.place(block.offset, lines[row])
            row -= len(lines)
        return self.path
