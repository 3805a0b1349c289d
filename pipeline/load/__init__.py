"""Files in, Arrow tables out. `open_source` looks at the input; its pieces read it."""

from pipeline.load.columns import Column, Kind, match_column
from pipeline.load.files import InputFile
from pipeline.load.reader import notes_of
from pipeline.load.source import Piece, Source, frame_source, open_source

__all__ = ["Column", "InputFile", "Kind", "Piece", "Source", "frame_source", "match_column", "notes_of", "open_source"]
