"""Sharing the input out: each task reads a stretch of it, and needs nothing from any other."""

import socket
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import pyarrow as pa

from pipeline.engines.base import Chunk, rechunk
from pipeline.errors import EnvironmentFailure, InputError
from pipeline.inputs import InputFile, Piece
from pipeline.inputs.files import reading
from pipeline.inputs.reader import Request

PER_TASK = 16  # partitions or pieces: enough to hide a task's overhead, and few enough to move or make again


@dataclass(frozen=True)
class Pieces:
    """Pieces on their way to a worker, which first makes sure that it sees the files that the client saw."""

    pieces: Sequence[Piece]
    files: Sequence[InputFile]

    @classmethod
    def of(cls, pieces: Sequence[Piece], files: dict[str, InputFile]) -> "Pieces":
        return cls(pieces, [files[path] for path in dict.fromkeys(piece.reader.path for piece in pieces)])

    def __iter__(self) -> Iterator[Piece]:
        for file in self.files:
            try:
                file.check_unchanged()
                with reading(file.path):
                    file.open().close()
            except InputError:
                raise EnvironmentFailure(
                    f"a Dask worker on {socket.gethostname()} cannot read {file.path}, or sees another file there. "
                    "Keep the input unchanged, in S3 or on storage that every worker mounts at the same path."
                ) from None
        return iter(self.pieces)


def count_rows(piece: Piece) -> int:
    """Asks for no column, so a text file is only split into rows, and of Parquet only the footer is read."""
    with reading(piece.reader.path):
        return sum(map(len, piece.reader.read(piece.span, Request([], []))))


@dataclass(frozen=True)
class Stretch:
    """The chunks that start within some pieces. The last one ends in borrowed pieces, which the next stretch owns."""

    own: Pieces
    borrowed: Pieces
    own_first_row: int
    starts: range  # each chunk's first row; it stops where the last chunk does

    def __iter__(self) -> Iterator[Chunk]:
        return rechunk(self._tables(), self.starts.step, self.starts.start)

    def _tables(self) -> Iterator[pa.Table]:
        row = self.own_first_row
        for pieces in (self.own, self.borrowed):
            for table in (table for piece in pieces for table in piece.read()):
                skipped = min(max(self.starts.start - row, 0), len(table))
                wanted = table.slice(skipped, max(self.starts.stop - row - skipped, 0))
                yield wanted if pieces is self.own else wanted.replace_schema_metadata()  # Its owner has its notes.
                row += len(table)
                if pieces is self.borrowed and row >= self.starts.stop:
                    return


def share_out(count: int, threads: int) -> Iterable[tuple[int, int]]:
    """Even ranges over so many things, the same number of them for each thread."""
    tasks = min(-(-count // (threads * PER_TASK)) * threads, count)
    return pairwise(count * task // max(tasks, 1) for task in range(tasks + 1))


def cut_stretches(
    pieces: Sequence[Piece], files: dict[str, InputFile], counts: Iterable[int], rows: int, threads: int
) -> Iterator[Stretch]:
    """Stretches of chunks of so many rows, from pieces that have `counts` rows."""
    firsts = [0, *accumulate(counts)]
    starts = range(0, firsts[-1], rows)
    # For each chunk that may open a stretch, the piece to start reading at. Within one piece there is no seeking.
    openers = {0: 0} if starts else {}
    for chunk, _ in share_out(len(starts), threads):
        piece = bisect_right(firsts, starts[chunk]) - 1
        openers.setdefault(-(-firsts[piece] // rows), piece)
    for (chunk, piece), (next_chunk, next_piece) in pairwise([*openers.items(), (len(starts), len(pieces))]):
        stop = min(next_chunk * rows, firsts[-1])
        own, borrowed = pieces[piece:next_piece], pieces[next_piece : bisect_left(firsts, stop)]
        yield Stretch(Pieces.of(own, files), Pieces.of(borrowed, files), firsts[piece], range(chunk * rows, stop, rows))
