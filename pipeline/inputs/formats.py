"""Choosing the reader for a file."""

from pipeline.config.settings import Input
from pipeline.errors import InputError
from pipeline.inputs.delimited import DelimitedReader
from pipeline.inputs.feather import FeatherReader
from pipeline.inputs.files import InputFile, format_by_name, reading
from pipeline.inputs.jsonl import JsonLinesReader
from pipeline.inputs.npy import NumpyReader
from pipeline.inputs.parquet import ParquetReader
from pipeline.inputs.reader import Reader
from pipeline.inputs.spreadsheet import read_sheet
from pipeline.inputs.text import Text

SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "feather", b"\x93NUMPY": "npy", b"PK\x03\x04": "xlsx", b"{": "jsonl"}


def open_reader(file: InputFile, settings: Input) -> Reader:
    if not file.size:
        raise InputError(f"{file.path} is empty.")
    with reading(file.path):
        match settings.format or format_by_name(file.key) or _format_by_content(file):
            case "parquet":
                return ParquetReader(file)
            case "feather":
                return FeatherReader(file)
            case "npy":
                return NumpyReader(file)
            case "xlsx":
                return read_sheet(file, settings)
            case "jsonl":
                return JsonLinesReader(Text.of(file, settings.encoding), settings)
            case _:
                return DelimitedReader(Text.of(file, settings.encoding), settings)


def _format_by_content(file: InputFile) -> str:
    with file.stream() as stream:
        start = stream.read(8)
    by_signature = (name for signature, name in SIGNATURES.items() if start.startswith(signature))
    return next(by_signature, "jsonl" if file.key.lower().endswith(".json") else "csv")
