"""Parallel loops with progress bars, and control of the native thread pools under them."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

from joblib import effective_n_jobs, parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm


@lru_cache(maxsize=1)
def _blas_pools(n_modules: int) -> ThreadpoolController:
    """Finding the pools takes milliseconds, so look again only after an import may have loaded another."""
    return ThreadpoolController().select(user_api="blas")


class _SharedBlasLimit:
    """BLAS limits are process-wide, so the first thread to enter sets them and the last to leave restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit = _blas_pools(len(sys.modules)).limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()
                    _blas_pools(len(sys.modules))  # a first call imports much, and should pay for that itself


_BLAS_LIMIT = _SharedBlasLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS at one thread: faster on matrices of this size, and rounding then never depends on the cores."""
    with _BLAS_LIMIT.held():
        yield


def progress[Item](items: Iterable[Item], description: str, verbose: int, total: int | None = None) -> Iterable[Item]:
    """Show a progress bar on stderr while `items` are consumed, if `verbose`."""
    return tqdm(items, desc=description, total=total, leave=False) if verbose else items


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
    description: str = "Scans",
    on_crash: Callable[[Item, Exception], Result] | None = None,
    **options: Any,
) -> Iterator[Result]:
    """Yield `function(item)` in order, from threads or from the joblib backend that the caller has configured.

    On Dask, `function` and the data that it holds reach each worker once. `options` go to `joblib.Parallel`.
    With `on_crash`, results come as they end, and it gives the result of an item that kills its workers.
    """
    backend, configured_jobs = get_active_backend()
    results: Iterable[Result]
    with one_blas_thread():
        if hasattr(backend, "client") and (n_jobs or configured_jobs) != 1 and (on_crash or len(items) > 1):
            from skconn._utils.dask import map_on_cluster

            results = map_on_cluster(backend, partial(_call_on_one_thread, function), items, on_crash)
        elif len(items) <= 1 or effective_n_jobs(n_jobs) == 1:
            results = map(function, items)
        elif on_crash:
            results = _outlasting_crashes(partial(_call_on_one_thread, function), items, on_crash, n_jobs, options)
        else:
            run = Parallel(n_jobs, **{"prefer": "threads", "return_as": "generator", **options})
            results = run(delayed(partial(_call_on_one_thread, function, item))() for item in items)
        yield from progress(results, description, verbose, len(items))


def thread_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], **options: Any) -> list[Result]:
    """Return `parallel_map`'s results, always from threads, for work on data too large to send to a process."""
    with parallel_config(backend="threading"):
        return list(parallel_map(function, items, **options))


def _outlasting_crashes(
    function: Callable, items: Sequence, on_crash: Callable, n_jobs: int | None, options: dict[str, Any]
) -> Iterator:
    """A process that dies takes its pool with it, as for lack of memory. The items that are left then run alone."""

    def run(indices: Iterable[int]) -> Iterator[tuple[int, Any]]:
        pool = Parallel(n_jobs, return_as="generator_unordered", **options)
        return pool(delayed(_numbered)(function, index, items[index]) for index in indices)

    left = set(range(len(items)))
    with suppress(TerminatedWorkerError):
        for index, result in run(sorted(left)):
            left.remove(index)
            yield result
    for index in sorted(left):
        try:
            yield dict(run([index]))[index]
        except TerminatedWorkerError:
            yield on_crash(items[index], RuntimeError("It killed the process that ran it, as for lack of memory."))


def _numbered[Item, Result](function: Callable[[Item], Result], index: int, item: Item) -> tuple[int, Result]:
    return index, function(item)


def _call_on_one_thread[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return function(item)
