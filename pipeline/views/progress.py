"""Progress on stderr: a bar on a terminal, plain timestamped lines anywhere else."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.text import printable

log = logging.getLogger("pipeline")


@contextmanager
def progress(*, quiet: bool) -> Iterator[None]:
    if quiet or sys.stderr is None:
        yield
        return
    with _bar() if sys.stderr.isatty() else _lines() as handler:
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            log.removeHandler(handler)


@contextmanager
def _lines() -> Iterator[logging.Handler]:
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    yield handler


@contextmanager
def _bar() -> Iterator[logging.Handler]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description} {task.fields[detail]}", markup=False)
    bar = Progress(
        SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), text, console=Console(stderr=True), transient=True
    )
    task = bar.add_task("Starting", total=1, detail="")

    class BarHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = printable(record.getMessage())
            if (done := getattr(record, "done", None)) is not None:  # A new stage.
                bar.update(task, completed=done, description=message, detail="")
            elif record.levelno == logging.DEBUG:
                bar.update(task, detail=f"({message})")
            else:
                bar.console.print(message, markup=False, highlight=False)

    with bar:
        yield BarHandler()
