"""Files being written, out of sight until they are published."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pipeline.store.locks import flush
from pipeline.store.place import Place, storage_errors


@dataclass(frozen=True)
class Draft:
    """May be pickled, so that other processes write parts of it."""

    run_id: str
    files: Place
    destination: Place  # for messages: users know this place, not the hidden one

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """A stream to a file, or to a part such as "labels.parquet/part-00001.parquet", which a retry replaces."""
        create = self._create_object if self.files.is_remote else self._create_file
        with storage_errors(f"write {name} to", self.destination), create(name) as stream:
            yield stream

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as stream:
            stream.write(data)

    @contextmanager
    def _create_file(self, name: str) -> Iterator[pa.NativeFile]:
        attempt = self.files.parent / secrets.token_hex(8)
        with attempt.create() as stream:
            yield stream
        flush(Path(attempt.address))
        target = Path(self.files.address, name)
        target.parent.mkdir(exist_ok=True)  # never its parents: a late worker must not revive a discarded draft
        Path(attempt.address).replace(target)

    @contextmanager
    def _create_object(self, name: str) -> Iterator[pa.NativeFile]:
        # An upload cannot be called off, so a part waits in memory: a failed attempt must not replace a good one.
        is_part = "/" in name
        stream = pa.BufferOutputStream() if is_part else (self.files / name).create()
        try:
            yield stream
        except BaseException:
            with suppress(OSError):
                stream.close()
            raise
        stream.close()
        if is_part:
            (self.files / name).write(stream.getvalue())
