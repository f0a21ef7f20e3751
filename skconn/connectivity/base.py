"""What every connectivity transformer shares: the input check, the loop over scans and the three outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread, parallel_map
from skconn._utils.params import TakesStacksMixin, shared
from skconn.data.checks import check_scans
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, region_labels
from skconn.numerics.signals import live_regions


class ConnectivityTransformer(TakesStacksMixin, TransformerMixin, BaseEstimator, ABC):
    """Base of the transformers from scans to graphs.

    A subclass writes `_fit`, `_connect` and `_feature_names`. Its fitted state is plain arrays that describe the
    cohort and no single scan, so that it can be shared.
    """

    _parameter_constraints: dict = shared("output", "n_jobs", "verbose")
    _channels: Any = None
    output: str
    n_jobs: int | None
    verbose: int

    @abstractmethod
    def _fit(self, scans: list[Scan]) -> None:
        """Learn what the cohort shares from checked scans."""

    @abstractmethod
    def _connect(self, scan: Scan) -> np.ndarray:
        """Return one scan's graph, matrix or vector, as `output` says."""

    @abstractmethod
    def _feature_names(self, regions: np.ndarray) -> list[str]:
        """Name the entries of the vector output, given the regions' labels."""

    def fit(self, X: Scans, y: Any = None) -> Self:
        """Learn what the cohort shares. Labels are ignored.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
        y : ignored
        """
        self._check_and_fit(X)
        return self

    def transform(self, X: Scans) -> np.ndarray:
        """Return each scan's graph, matrix or vector, as `output` says."""
        check_is_fitted(self)
        return self._transform(self._check_scans(X, reset=False))

    def fit_transform(self, X: Scans, y: Any = None) -> np.ndarray:
        """Fit, then transform the same scans."""
        return self._transform(self._check_and_fit(X))

    # scikit-learn makes a DataFrame of the output wherever this method exists, and only a vector fits one.
    @available_if(lambda self: self.output == "vector")
    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of the vector output's entries."""
        check_is_fitted(self)
        regions = region_labels(self) if input_features is None else np.array(list(input_features))
        if len(regions) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to the {self.n_features_in_} regions.")
        return np.array(self._feature_names(regions), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the vector output, such as ``"pandas"``. Graphs and matrices stay arrays."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        return check_scans(X, self, reset=reset)

    def _check_and_fit(self, X: Scans) -> list[Scan]:
        self._validate_params()
        scans = self._check_scans(X, reset=True)
        with one_blas_thread():
            self._fit(scans)
        return scans

    def _transform(self, scans: list[Scan]) -> np.ndarray:
        results = parallel_map(self._connect, scans, n_jobs=self.n_jobs, verbose=self.verbose, description="Graphs")
        return self._stack(results, scans)

    def _stack(self, results: Iterable[np.ndarray], scans: list[Scan]) -> Any:
        """Write results straight into one array. Graphs are float32, as the networks that take them are."""
        for index, result in enumerate(results):
            if index == 0:
                stack = np.empty((len(scans), *result.shape), np.float32 if self.output == "graph" else np.float64)
            stack[index] = result
        return (
            stack
            if self.output == "vector"
            else Graphs.from_array(
                stack,
                [scan.record for scan in scans],
                np.array([live_regions(scan.signals) for scan in scans]),
                self._channels if self.output == "graph" else ["edges"],
            )
        )
