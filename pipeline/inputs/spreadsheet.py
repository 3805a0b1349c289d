"""A sheet has the same titles, notes and numbers typed as text as a CSV file, so it is read as one."""

import io
import re

from pipeline.config.settings import Input
from pipeline.errors import Problem, SettingsError
from pipeline.inputs.cells import spell_number
from pipeline.inputs.columns import match_column
from pipeline.inputs.delimited import DelimitedReader
from pipeline.inputs.files import InputFile
from pipeline.inputs.text import Text

NEEDS_QUOTES = re.compile(r'[\t\r\n"]')


def read_sheet(file: InputFile, settings: Input) -> DelimitedReader:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.stream() as stream:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        sheets = workbook.sheet_names
        if not sheets:
            raise ValueError("it has no sheets")
        name = match_column(settings.sheet or sheets[0], sheets)
        if name is None:
            raise SettingsError(Problem("input.sheet", f"{file.path} has no sheet {settings.sheet!r}, only {sheets}."))
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"it is not a whole xlsx workbook ({error})") from error
    others = ", ".join(repr(other) for other in sheets if other != name)
    is_table = sum(sum(cell != "" for cell in row) > 1 or float in map(type, row) for row in rows[:1000]) > 1
    if others and not settings.sheet and not is_table:
        raise ValueError(f"its first sheet, {name!r}, holds no table. Set input.sheet to one of {others}")

    margin = min((next((index for index, cell in enumerate(row) if cell != ""), len(row)) for row in rows), default=0)
    content = "".join("\t".join(map(_spelled, row[margin:])) + "\n" for row in rows)
    text = Text(file, content=content.encode())
    reader = DelimitedReader(text, settings.model_copy(update={"delimiter": "\t"}))
    if others and not settings.sheet:
        reader.notes.insert(0, f"read the sheet {name!r}. Set input.sheet to read another: {others}")
    return reader


def _spelled(cell: object) -> str:
    if type(cell) is float:
        return spell_number(cell)
    text = str(getattr(cell, "value", cell))  # #DIV/0! has a value
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text
