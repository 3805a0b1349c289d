"""A sheet has the same titles, notes and numbers typed as text as a CSV file, so it is read as one."""

import csv
import io
import re

from pipeline.config.settings import Input
from pipeline.errors import Problem, SettingsError
from pipeline.load.columns import match_column
from pipeline.load.delimited import DelimitedReader
from pipeline.load.files import InputFile
from pipeline.load.text import Text

LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_sheet(file: InputFile, settings: Input) -> DelimitedReader:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.stream() as stream:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        sheets = workbook.sheet_names
        name = match_column(settings.sheet or sheets[0], sheets)
        if name is None:
            raise SettingsError(Problem("input.sheet", f"{file.path} has no sheet {settings.sheet!r}, only {sheets}."))
        rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"it is not a whole xlsx workbook ({error})") from error
    others = ", ".join(repr(sheet) for sheet in sheets if sheet != name)
    choice = f"read the sheet {name!r}. Set input.sheet to read another: {others}"
    if len(rows) < 2 and others:
        raise ValueError(f"found no table when we {choice}")

    margin = min((next((index for index, cell in enumerate(row) if cell != ""), len(row)) for row in rows), default=0)
    content = io.StringIO()
    csv.writer(content, delimiter="\t").writerows(map(_spelled, row[margin:]) for row in rows)
    text = Text(file, content=content.getvalue().encode())
    reader = DelimitedReader(text, settings.model_copy(update={"delimiter": "\t"}))
    if others and not settings.sheet:
        reader.notes.insert(0, choice)
    return reader


def _spelled(cell: object) -> str:
    if not isinstance(cell, float):
        return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has a value
    text = str(int(cell)) if cell.is_integer() else repr(cell)
    return text + "0" if LIKE_THOUSANDS.fullmatch(text) else text  # a stored 1.234 must never pass for 1234
