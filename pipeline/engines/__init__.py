"""Engines decide where partitions live and where the work on them runs. They never change a result."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pipeline.config import settings
from pipeline.engines.base import Chunk, Engine, Partitions
from pipeline.engines.local import LocalEngine
from pipeline.engines.threads import Threads, usable_cores

__all__ = ["Chunk", "Engine", "Partitions", "open_engine"]


@contextmanager
def open_engine(config: settings.Engine) -> Iterator[Engine]:
    with closing(Threads(usable_cores() if config.threads == "auto" else config.threads)) as threads:
        if config.name == "gpu":
            from pipeline.engines.gpu import gpu_engine

            yield gpu_engine(LocalEngine(threads))
        else:
            yield LocalEngine(threads)
