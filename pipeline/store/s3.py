"""Publishing in S3, which has no rename and no lock.

Two things stand in for them. A folder counts only once its report is there, and one object appears whole.
Writers announce themselves with small objects, and a listing shows every write that ended before it.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import fs

from pipeline.errors import EnvironmentFailure
from pipeline.file_names import DRAFT_PREFIX, LABELS, LATEST, REPLACING, REPORT
from pipeline.locations import resolve
from pipeline.store.folder import is_complete
from pipeline.store.place import Place
from pipeline.store.workspace import Workspace

HEARTBEAT_SECONDS = 10
TURN_LAPSES_SECONDS = 120  # a writer silent for this long is no longer waited for
DRAFT_LAPSES_SECONDS = 3600  # and after this long its files are cleared
LARGEST_COPY = 2**28  # bytes that the server is asked to copy itself; more could outlast the request's timeout


class S3Workspace(Workspace):
    def __init__(self, output: Place, name: str) -> None:
        super().__init__(output, output / name)
        self.name = name
        self.heartbeat, self.turn = output / f"{name}.alive", output / f"{name}.turn"
        self.claim = self.hidden / "claim"  # written once and cleared first, so it vouches for the rest
        self.unfinished = self.hidden / "unfinished"  # names the run folders that are being filled or emptied

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Announce, then look: of two writers, at least one sees the other. The younger one steps back."""
        try:
            while True:
                self.turn.write(b"")
                while (rivals := self._rivals()) and self.name < min(rivals):
                    time.sleep(0.05)
                if not rivals:
                    break
                _delete(self.turn)
                while any(rival < self.name for rival in self._rivals()):
                    time.sleep(0.2)
            yield
        finally:
            with suppress(OSError):
                _delete(self.turn)

    def add_run(self, name: str, *, as_latest: bool) -> None:
        (self.unfinished / name).write(b"")
        self._copy_files(self._file_names(), self.output / name)
        if as_latest:
            (self.output / LATEST).write(name.encode())

    def remove_run(self, name: str) -> None:
        (self.unfinished / name).write(b"")
        _delete(self.output / name / REPORT)  # the rest goes when the workspace is cleared

    def replace_prediction(self, folder: Place) -> None:
        names = self._file_names()
        (folder / REPLACING).write(b"")
        _delete(folder / REPORT)
        if LABELS not in names or not (folder / LABELS).info().is_file:
            _delete(folder / LABELS)
        self._copy_files(names, folder)
        _delete(folder / REPLACING)

    def clear(self) -> None:
        _delete(self.claim)
        for name in self.unfinished.entries():
            if not is_complete(self.output / name):
                _delete(self.output / name)
        for place in (self.hidden, self.turn, self.heartbeat):
            _delete(place)

    def clear_abandoned(self) -> None:
        entries = self.output.entries()
        for name in {os.path.splitext(entry)[0] for entry in entries if entry.startswith(DRAFT_PREFIX)} - {self.name}:
            with suppress(OSError):  # another run may be clearing it too
                if not self._is_alive(name, entries, DRAFT_LAPSES_SECONDS):
                    S3Workspace(self.output, name).clear()

    def _rivals(self) -> list[str]:
        entries = self.output.entries()
        turns = {entry for entry in entries if entry.startswith(DRAFT_PREFIX) and entry.endswith(".turn")}
        names = [turn.removesuffix(".turn") for turn in turns - {self.turn.name}]
        return [name for name in names if self._is_alive(name, entries, TURN_LAPSES_SECONDS)]

    def _is_alive(self, name: str, entries: dict[str, fs.FileInfo], patience: float) -> bool:
        heartbeat = S3Workspace(self.output, name).heartbeat
        theirs, ours = heartbeat.info(), entries.get(self.heartbeat.name)
        if not theirs.is_file:
            return False
        if ours and (ours.mtime - theirs.mtime).total_seconds() > patience:  # both by the server's clock
            return False
        try:
            return not _has_ended(heartbeat.read().decode(errors="replace"))
        except OSError:
            return heartbeat.exists()

    def _file_names(self) -> list[str]:
        names = [name for name, info in self.files.entries(recursive=True).items() if info.is_file]
        self._check_claim()
        return names

    def _check_claim(self) -> None:
        if not self.claim.exists():
            raise EnvironmentFailure(f"Cannot publish to {self.output}: the draft was deleted while it was written.")

    def _copy_files(self, names: list[str], folder: Place) -> None:
        threads = ThreadPoolExecutor(8)
        try:
            list(threads.map(lambda name: _copy(self.files / name, folder / name), set(names) - {REPORT}))
        finally:
            threads.shutdown(cancel_futures=True)
        self._check_claim()
        _copy(self.files / REPORT, folder / REPORT)


@contextmanager
def s3_workspace(output: Place, run_id: str) -> Iterator[Workspace]:
    workspace = S3Workspace(output, DRAFT_PREFIX + run_id)
    identity = f"{_machine()} {os.getpid()}".encode()
    workspace.heartbeat.write(identity)
    try:
        with _beating(workspace.heartbeat, identity):
            workspace.claim.write(b"")
            workspace.clear_abandoned()
            yield workspace
    finally:
        with suppress(OSError):  # with the server gone, a later run clears up
            workspace.clear()


@contextmanager
def _beating(heartbeat: Place, identity: bytes) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                heartbeat.write(identity)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _machine() -> str:
    """Equal only for processes that see the same process ids. Empty where that cannot be told."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def _has_ended(identity: str) -> bool:
    """Whether a writer is known to be dead, which spares waiting for it to lapse."""
    machine, _, pid = identity.rpartition(" ")
    if not machine or machine != _machine():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _copy(source: Place, target: Place) -> None:
    filesystem, source_path = resolve(source.address)
    _, target_path = resolve(target.address)
    if (source.info().size or 0) <= LARGEST_COPY:
        filesystem.copy_file(source_path, target_path)
    else:
        with source.open() as reader, target.create() as writer:
            while chunk := reader.read(2**24):
                writer.write(chunk)


def _delete(place: Place) -> None:
    filesystem, path = resolve(place.address)
    kind = place.info().type
    with suppress(FileNotFoundError):
        if kind == fs.FileType.File:
            filesystem.delete_file(path)
        elif kind == fs.FileType.Directory:
            filesystem.delete_dir(path)
