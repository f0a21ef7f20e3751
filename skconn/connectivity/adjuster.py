"""What `ConfoundRemover` and `ComBat` share."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.params import hand_down, of_the_machine
from skconn.connectivity.base import VectorOutputMixin
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, as_arrays


class ConnectivityAdjuster(VectorOutputMixin, MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Base of the estimators that wrap a transformer, and adjust its output for what its scans carry."""

    connectivity: Any
    connectivity_: Any

    def fit(self, X: Scans, y: Any = None) -> Self:
        """Fit the transformer, and the covariates' effects on its output."""
        self.fit_transform(X, y)
        return self

    @available_if(lambda self: hasattr(self.connectivity, "get_feature_names_out"))
    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of the vector output's entries."""
        check_is_fitted(self)
        return self.connectivity_.get_feature_names_out(input_features)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `device`, `n_jobs` and `verbose` reach the fitted copy too."""
        if hasattr(self, "connectivity_"):
            hand_down(self.connectivity_, of_the_machine(params))
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of regions."""
        return self.connectivity_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The regions' names, where they have any."""
        return self.connectivity_.feature_names_in_

    def _inputs(self, scans: list[Scan]) -> list:
        takes_only_arrays = type(self.connectivity).__module__.startswith("nilearn.")
        return as_arrays(scans) if takes_only_arrays else scans

    def _columns(self, output: Any, scans: list[Scan]) -> dict[str, np.ndarray]:
        """Return each block's values, with NaN for those of dead regions."""
        if isinstance(output, Graphs):
            return {name: block.with_gaps() for name, block in output.blocks.items()}
        values = np.asarray(output).reshape(len(scans), -1)
        if hasattr(self.connectivity_, "list_features") and not (live := np.array([scan.live for scan in scans])).all():
            ends = self.connectivity_.list_features()[["source_index", "target_index"]].to_numpy().T
            values = np.where(live[:, ends[0]] & live[:, ends[1]], values, np.nan)
        return {"output": values}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.connectivity).input_tags
        tags.transformer_tags.preserves_dtype = []
        return tags
