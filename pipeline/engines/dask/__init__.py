"""The Dask engine: partitions on a cluster's workers, which read, keep and label them there."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pipeline.engines.base import Engine
from pipeline.engines.threads import Threads
from pipeline.errors import EnvironmentFailure


@contextmanager
def dask_engine(scheduler: str | None, threads: Threads, memory: int) -> Iterator[Engine]:
    """Without a scheduler's address, a local cluster shares these threads and this memory."""
    if not find_spec("distributed"):
        raise EnvironmentFailure("engine.name is dask, but Dask is missing. In a checkout, run: pip install '.[dask]'")
    from pipeline.engines.dask.cluster import connect
    from pipeline.engines.dask.engine import DaskEngine

    with connect(scheduler, threads.count, memory) as cluster:
        yield DaskEngine(cluster, threads)
