"""Files in, Arrow tables out. `open_source` looks at the input; its pieces read it."""

from pipeline.inputs.columns import Column, Kind, match_column
from pipeline.inputs.files import InputFile
from pipeline.inputs.piece import Piece
from pipeline.inputs.reader import notes_of
from pipeline.inputs.source import Source, frame_source, open_source

__all__ = ["Column", "InputFile", "Kind", "Piece", "Source", "frame_source", "match_column", "notes_of", "open_source"]
