"""A connection to a Dask cluster: tasks go in order, and whatever fails there becomes an error that we can explain."""

import logging
import pickle
import pkgutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice, takewhile
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, wait

from pipeline.engines.dask.workers import BUILD, local_cluster
from pipeline.errors import EnvironmentFailure
from pipeline.locations import redact

PATIENCE_SECONDS = 20  # for a scheduler to answer, and for a worker to appear
TASKS_PER_THREAD = 4  # submitted ahead of the one whose result is next; this bounds the summaries that wait
INSTALL = "Install the same Python and kmeans-pipeline on the client and on every worker."

Task = tuple[int, Any]  # a number, and a future or something to send
Job = Callable[[int, Any], Any]


class Cluster:
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name
        self._loss: str | None = None

    @property
    def threads(self) -> int:
        with self._explaining():
            return self._count_threads() or 1

    def fetch(self, job: Job, tasks: Iterable[Task]) -> Iterator[Any]:
        """The job's result for each task, in order."""
        for finished in self._run(job, tasks, "summarise"):
            with self._explaining():
                results = self._client.gather(finished)
            yield from results

    def keep(self, job: Job, tasks: Iterable[Task]) -> list[Future]:
        """Leave the results on the workers. Dask makes one again if its worker is lost."""
        return [future for finished in self._run(job, tasks, "hold") for future in finished]

    def _run(self, job: Job, tasks: Iterable[Task], name: str) -> Iterator[list[Future]]:
        """Runs of finished tasks, in order. So of several faults, the first in the input is the one raised."""
        pickled, remaining, pending = cloudpickle.dumps(job, protocol=5), iter(tasks), deque[Future]()
        window = TASKS_PER_THREAD * self.threads
        with self._explaining():
            while True:
                pending.extend(self._submit(pickled, task, name) for task in islice(remaining, window - len(pending)))
                if not pending:
                    return
                if error := pending[0].exception():
                    wait(pending)  # Stragglers must not write after a retry has, or after the draft is discarded.
                    raise error
                finished = [pending.popleft()]
                finished += takewhile(lambda future: future.status == "finished", pending)
                pending = deque(islice(pending, len(finished) - 1, None))
                yield finished

    def _submit(self, job: bytes, task: Task, name: str) -> Future:
        # This function travels by value and the rest as bytes, so that the scheduler needs nothing of ours.
        def call(job: bytes, number: int, batch: Any) -> Any:
            return pickle.loads(job)(number, pickle.loads(batch) if isinstance(batch, bytes) else batch)

        number, batch = task
        batch = batch if isinstance(batch, Future) else pickle.dumps(batch, protocol=5)
        return self._client.submit(call, job, number, batch, key=f"kmeans_{name}-{uuid.uuid4().hex}")

    def require_workers(self) -> None:
        with self._explaining():
            while not self._count_threads():  # The watch ends this wait.
                time.sleep(0.05)
            builds = self._client.run(pkgutil.resolve_name, "pipeline.engines.dask.workers:BUILD", on_error="return")
        for worker, build in builds.items():
            if isinstance(build, Exception) and not isinstance(build, OSError):
                raise EnvironmentFailure(f"the Dask worker {worker} cannot import the package ({build}). {INSTALL}")
            if isinstance(build, str) and build != BUILD:
                raise EnvironmentFailure(f"the Dask worker {worker} has {build}, but this is {BUILD}. {INSTALL}")

    def watch(self, done: threading.Event) -> None:
        """Dask waits for workers for ever. Closing the client ends every wait."""
        last_seen = time.monotonic()
        while not done.wait(0.5):
            try:
                loss = None if self._count_threads() else "has no workers. Start some with `dask worker ADDRESS`"
            except Exception:
                loss = "no longer answers"
            if loss is None:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > PATIENCE_SECONDS:
                self._loss = loss
                _close(self._client)
                return

    def _count_threads(self) -> int:
        return sum(self._client.nthreads(callback_timeout=PATIENCE_SECONDS).values())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            message = f"Dask workers died repeatedly on one task, last {error.last_worker.address}."
            raise EnvironmentFailure(f"{message} They may need more memory; see their logs.") from None
        except ImportError as error:
            raise EnvironmentFailure(f"a Dask worker cannot import the package ({error}). {INSTALL}") from None
        except Exception as error:
            if self._loss or self._client.status != "running" or isinstance(error, OSError | CancelledError):
                raise EnvironmentFailure(f"{self._name} {self._loss or f'was lost ({error!r})'}.") from None
            raise


@contextmanager
def connect(address: str | None, threads: int, memory: int) -> Iterator[Cluster]:
    """To the scheduler at this address, or else to a local cluster with these resources."""
    name = f"the Dask scheduler at {redact(address)}" if address else "the local Dask cluster"
    with ExitStack() as stack:
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        try:
            address = address or stack.enter_context(local_cluster(threads, memory))
            client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = str(error).replace(address, redact(address)) if address else error
            raise EnvironmentFailure(f"cannot reach {name}: {cause}. Check engine.scheduler.") from None
        stack.callback(_close, client)
        cluster, done = Cluster(client, name), threading.Event()
        stack.callback(done.set)
        threading.Thread(target=cluster.watch, args=[done], daemon=True).start()
        cluster.require_workers()
        yield cluster


def _close(client: Client) -> None:
    with suppress(Exception):  # A connection that is broken already is no reason to fail.
        client.close(timeout=1)
