"""What delimited text and JSON Lines share: kinds judged from sampled cells, and rows found by their line."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from pipeline.config.settings import Input
from pipeline.inputs.cells import NumberStyle, describe, note_on_text, number_styles
from pipeline.inputs.columns import Column, Kind
from pipeline.inputs.reader import Reader, Request, Span
from pipeline.inputs.text import Text, TextBlock

ENOUGH_CELLS = 20


class TextReader(Reader):
    notes: list[str]

    def __init__(self, text: Text, settings: Input) -> None:
        self.text, self.path, self.base_style = text, text.file.path, NumberStyle.of(settings)
        self.columns = {}
        self.styles: dict[str, NumberStyle] = {}
        self.undecided: dict[str, list[str]] = {}  # the few cells seen so far of sparse columns
        self.notes = [f"read as {text.encoding} text"] if text.encoding == "cp1252" and not settings.encoding else []

    @abstractmethod
    def cells_in(self, block: TextBlock, names: Sequence[str]) -> dict[str, list[str]]:
        """A sample of these columns' cells."""

    @abstractmethod
    def lines_of_rows(self, block: TextBlock) -> list[int]:
        """The line that each of a block's rows starts on, from 0."""

    def learn(self, samples: Mapping[str, Sequence[str]], is_last: bool) -> None:
        """Judge columns by their sampled cells, unless there are too few and the file has more."""
        numbers = {}
        for name, sample in samples.items():
            cells = self.undecided.pop(name, [])
            cells += [cell for cell in map(str.strip, sample) if cell.lower() not in self.base_style.missing]
            if len(cells) < ENOUGH_CELLS and not is_last:
                self.columns[name], self.undecided[name] = Column(name, Kind.EMPTY), cells
                continue
            self.columns[name] = self.describe(name, cells)
            if self.columns[name].kind is Kind.NUMBER:
                numbers[name] = cells
            elif self.columns[name].kind is Kind.TEXT:
                self.notes += note_on_text(name, cells)
        self.styles |= number_styles(numbers, self.base_style, self.styles.values())

    def describe(self, name: str, cells: Sequence[str]) -> Column:
        return describe(name, cells, self.base_style)

    def look_further(self, names: Sequence[str]) -> None:
        blocks = self.text.all_blocks()
        while names := [name for name in names if name in self.undecided]:
            block = next(blocks)
            self.learn(self.cells_in(block, names), block.is_last)

    def style(self, name: str) -> NumberStyle:
        return self.styles.get(name, self.base_style)

    def spans(self, request: Request) -> list[Span]:
        return self.text.spans()

    def place(self, span: Span, row: int) -> str:
        for block in self.text.blocks(span):
            lines = self.lines_of_rows(block)
            if row < len(lines):
                return self.text.place(block.offset, lines[row])
            row -= len(lines)
        return self.path
