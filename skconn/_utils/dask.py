"""Sending a function, with the data that it holds, to each Dask worker once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, WorkerPlugin, get_worker
from joblib import parallel_config


class _Resident(WorkerPlugin):
    """The scheduler hands a plugin to every worker that joins. Scattered data would die with its worker."""

    def __init__(self, function: Callable) -> None:
        self.function = function


class _Handle:
    """Travels as a name. joblib calls it in place while the cluster has a single thread."""

    def __init__(self, name: str, function: Callable) -> None:
        self.name = name
        self.function = function

    def __call__(self, item: Any) -> Any:
        return self.function(item)

    def __reduce__(self) -> tuple:
        return partial, (_call_resident, self.name)


def _call_resident(name: str, item: Any) -> Any:
    # Under joblib's Dask backend, a nested n_jobs=None would spread this task's data over the cluster again.
    with parallel_config(backend="threading", n_jobs=1):
        return get_worker().plugins[name].function(item)  # type: ignore[attr-defined]


@contextmanager
def on_every_worker(client: Client, function: Callable) -> Iterator[Callable]:
    """Yield a stand-in for `function` that costs nothing to send."""
    name = f"skconn-{uuid4().hex}"
    client.register_plugin(_Resident(function), name=name)
    try:
        yield _Handle(name, function)
    finally:
        client.unregister_worker_plugin(name)
