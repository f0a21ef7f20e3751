"""A map over a Dask cluster. joblib's own backend waits for ever on a task that has killed its workers."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker, wait
from joblib import parallel_config
from sklearn import config_context, get_config

#: Seconds for which a cluster may have no worker, as while they restart.
PATIENCE = 300
_POLL_SECONDS = 1


class _Resident(WorkerPlugin):
    """The scheduler hands a plugin to every worker that joins. Scattered data would die with its worker."""

    def __init__(self, function: Callable) -> None:
        self.function = function
        self.config = get_config()


def map_on_cluster(backend: Any, function: Callable, items: Sequence, on_crash: Callable | None) -> Iterator:
    """Yield `function(item)` as `parallel_map` does, and send `function` with its data to each worker once."""
    client, name = backend.client, f"skconn-{uuid4().hex}"

    def submit(item: Any) -> Future:
        # Inside a partial, Dask does not search the item for tasks.
        return client.submit(partial(_call_resident, name, item), pure=False, **backend.submit_kwargs)

    client.register_plugin(_Resident(function), name=name)
    try:
        with backend.retrieval_context():
            if on_crash:
                yield from _as_they_end(client, submit, deque(items), on_crash)
            else:
                futures = deque(map(submit, items))
                while futures:
                    while not futures[0].done():
                        _await_any(client, [futures[0]])
                    yield futures.popleft().result()
    finally:
        client.unregister_worker_plugin(name)


def _as_they_end(client: Client, submit: Callable, waiting: deque, on_crash: Callable) -> Iterator:
    """Dask blames a worker's death on the tasks that are queued there too, so submit only to idle threads."""
    running: dict[Future, Any] = {}
    while waiting or running:
        for _ in range(min(len(waiting), max(sum(client.nthreads().values()), 1) - len(running))):
            running[submit(waiting[0])] = waiting[0]
            waiting.popleft()
        try:
            _await_any(client, list(running))
        except TimeoutError as error:
            yield from (on_crash(item, error) for item in [*running.values(), *waiting])
            return
        for future in [future for future in running if future.done()]:
            item = running.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield on_crash(item, RuntimeError("It killed each Dask worker that ran it, as for lack of memory."))


def _await_any(client: Client, futures: list[Future]) -> None:
    """Wait a moment for a future to end; raise TimeoutError if no worker is left to end it."""
    with suppress(TimeoutError):
        wait(futures, _POLL_SECONDS, return_when="FIRST_COMPLETED")
    if not any(future.done() for future in futures):
        client.wait_for_workers(1, timeout=PATIENCE)


def _call_resident(name: str, item: Any) -> Any:
    resident: Any = get_worker().plugins[name]
    # Under joblib's Dask backend, a nested n_jobs=None would spread this task's data over the cluster again.
    with parallel_config(backend="threading", n_jobs=1), config_context(**resident.config):
        return resident.function(item)
