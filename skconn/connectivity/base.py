"""What every connectivity transformer shares: the input check, the loop over scans and the three outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from skconn import __version__
from skconn._utils.parallel import one_blas_thread, parallel_map
from skconn._utils.params import TakesStacksMixin, shared
from skconn.data.blocks import Block, Layout
from skconn.data.checks import check_scans
from skconn.data.graphs import Graphs, channel_shares
from skconn.data.scans import Scan, Scans, region_labels

if TYPE_CHECKING:
    import pandas as pd

#: One scan's stored values, by the name of their block.
Row = Mapping[str, Any]
_BESIDE_THE_RESULT = ("memory", "n_jobs", "verbose")


class VectorOutputMixin:
    """Let `set_output` make a DataFrame of the vector output, and of no other."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the vector output, such as ``"pandas"``. Graphs and matrices stay as they are."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self


class ConnectivityTransformer(VectorOutputMixin, TakesStacksMixin, TransformerMixin, BaseEstimator, ABC):
    """Base of the transformers from scans to graphs.

    A subclass writes `_fit`, `_layouts` and `_connect`. Its fitted state is plain arrays that describe the cohort and
    no single scan, so that it can be shared.
    """

    _parameter_constraints: dict = shared("output", "n_jobs", "verbose")
    # Blocks that are no channel of the graph, with their `Block.share`.
    _views: dict[str, float] = {}
    _for_numbers: dict[str, float] = {}  # `Block.for_numbers`, where it is not 1
    _takes_matrices = False  # `Graphs` of correlations, in place of scans
    output: str
    n_jobs: int | None
    verbose: int
    n_features_in_: int
    saw_matrices_: bool

    @abstractmethod
    def _fit(self, scans: list[Scan]) -> Any:
        """Learn what the cohort shares from checked scans. Return any work that their transform can reuse."""

    @abstractmethod
    def _layouts(self) -> dict[str, Layout]:
        """Return the output's blocks: a graph's channels in order, or the one of a matrix or a vector.

        A vector's layout is over (n_regions, n_regions), or over (n_channels, n_regions, n_regions).
        """

    def _connect(self, scan: Scan) -> Mapping[str, np.ndarray]:
        """Return one scan's whole array for each block. A subclass writes this or `_rows`."""
        raise NotImplementedError

    def fit(self, X: Scans, y: Any = None) -> Self:
        """Learn what the cohort shares. Labels are ignored.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
        y : ignored
        """
        self._validate_params()
        with one_blas_thread():
            self._fit(self._check_scans(X, reset=True))
        return self

    def transform(self, X: Scans) -> Any:
        """Return the scans' `Graphs`, or with ``output="vector"`` an array."""
        check_is_fitted(self)
        return self._remembered(self._transform, self._check_scans(X, reset=False), self._fitted_state())

    def fit_transform(self, X: Scans, y: Any = None) -> Any:
        """Fit, then transform the same scans."""
        self._validate_params()
        output, state = self._remembered(self._fit_transform, self._check_scans(X, reset=True), None)
        self.__dict__.update(state)
        return output

    @available_if(lambda self: self.output == "vector")
    def list_features(self) -> "pd.DataFrame":
        """Return the ``channel``, ``directed``, ``source_index`` and ``target_index`` of each entry of the vector."""
        import pandas as pd

        check_is_fitted(self)
        (layout,) = self._layouts().values()
        *channels, sources, targets = layout.regions
        columns = {"directed": not layout.symmetric, "source_index": sources, "target_index": targets}
        return pd.DataFrame({"channel": channels[0] if channels else 0, **columns})

    # scikit-learn makes a DataFrame of the output wherever this method exists, and only a vector fits one.
    @available_if(lambda self: self.output == "vector")
    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of the vector output's entries."""
        features = self.list_features()
        regions = region_labels(self) if input_features is None else np.array(list(input_features))
        if len(regions) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to the {self.n_features_in_} regions.")
        names = [
            f"{regions[source]} {'->' if directed else '--'} {regions[target]}{self._suffix(channel)}"
            for channel, directed, source, target in features.itertuples(index=False)
        ]
        return np.array(names, dtype=object)

    def _suffix(self, channel: int) -> str:
        """Return what a feature's name says of its channel."""
        return ""

    def _traits(self) -> dict[str, Any]:
        """Return the keywords of `Graphs` that say how to read these."""
        return {}

    def _shares(self, channels: list[str], layouts: dict[str, Layout]) -> dict[str, float]:
        """Return each block's `Block.share`."""
        shares = channel_shares(channels) | self._views
        if self._views.keys() & layouts.keys():  # views of the node features take their share from those
            shares[channels[-1]] -= sum(self._views[name] for name in layouts if name in self._views)
        return shares

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        return check_scans(X, self, reset=reset, takes_matrices=self._takes_matrices)

    def _fit_transform(self, scans: list[Scan]) -> tuple[Any, dict[str, Any]]:
        with one_blas_thread():
            return self._transform(scans, self._fit(scans)), self._fitted_state()

    def _fitted_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _cached(self, function: Callable, **options: Any) -> Callable:
        """Return the function under the transformer's `memory`, if it has one."""
        if (memory := getattr(self, "memory", None)) is None:
            return function
        return check_memory(fspath(memory) if isinstance(memory, PathLike) else memory).cache(function, **options)

    def _remembered(self, method: Callable, scans: list[Scan], state: dict[str, Any] | None) -> Any:
        """Return ``method(scans)``, which depends on the parameters and on a fitted `state`."""
        if getattr(self, "memory", None) is None:
            return method(scans)
        params = {name: value for name, value in self.get_params().items() if name not in _BESIDE_THE_RESULT}
        key = [__version__, type(self).__name__, params, state, list(map(_content, scans))]
        return self._cached(_call, ignore=["function"])(partial(method, scans), joblib.hash(key, "sha1"))

    def _rows(self, scans: list[Scan], layouts: dict[str, Layout], reusable: Any) -> Iterable[Row]:
        def connect(scan: Scan) -> Row:
            arrays = self._connect(scan)
            return {name: layout.pack(arrays[name]) for name, layout in layouts.items()}

        return parallel_map(connect, scans, n_jobs=self.n_jobs, verbose=self.verbose, description="Graphs")

    def _transform(self, scans: list[Scan], reusable: Any = None) -> Any:
        """Write each scan's row straight into the blocks. Graphs are float32, as the models that take them are."""
        layouts, dtype = self._layouts(), np.float32 if self.output == "graph" else np.float64
        values = {name: np.empty((len(scans), len(layout.entries)), dtype) for name, layout in layouts.items()}
        records = []
        for index, (scan, row) in enumerate(zip(scans, self._rows(scans, layouts, reusable), strict=True)):
            records.append(scan.record.with_solution(row.get("solution")))
            for name, block in values.items():
                block[index] = row[name]
        if self.output == "vector":
            return next(iter(values.values()))
        live = np.array([scan.live for scan in scans])
        channels = [name for name in layouts if name not in self._views]
        shares = self._shares(channels, layouts)
        blocks = {
            name: Block(values[name], layout, live, shares[name], self._for_numbers.get(name, 1.0))
            for name, layout in layouts.items()
        }
        return Graphs(blocks, records, channels, ndim=4 if self.output == "graph" else 3, **self._traits())


def _call(function: Callable, key: str) -> Any:
    return function()


def _content(scan: Scan) -> dict[str, Any]:
    """joblib's key would tell a memory map or a layout apart, and would hash the regions' names one by one."""
    names = {"region_names": repr(scan.region_names), "networks": repr(scan.networks)}
    return vars(scan) | names | {"signals": np.ascontiguousarray(scan.signals)}
