"""Graphs of the same recordings in several atlases, side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.params import HasMethods, TakesStacksMixin, hand_down, of_the_machine
from skconn.connectivity.base import VectorOutputMixin
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, as_cohort, in_atlas


class AtlasUnion(VectorOutputMixin, TakesStacksMixin, MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Fit a copy of a connectivity transformer for each atlas, and hand on all their graphs as blocks.

    `X` holds a mapping from atlas to scan for each recording. The linear path of our predictors reads every atlas's
    blocks. As an array, and for networks and edge tests, the graphs are those of the first atlas. Vectors are joined.

    Parameters
    ----------
    connectivity : transformer
        From scans to graphs, matrices or vectors.

    Attributes
    ----------
    transformers_ : dict
        The fitted copy for each atlas, in the order of the first training mapping.

    See Also
    --------
    skconn.io.load_cohort : Read several atlases of the same recordings.

    Examples
    --------
    >>> from skconn import SVARDagConnectivity
    >>> from skconn.datasets import make_cohort
    >>> X = [{"fine": scan, "coarse": scan.signals[:, :4]} for scan in make_cohort(10, 8, random_state=0).scans]
    >>> list(AtlasUnion(SVARDagConnectivity()).fit_transform(X).blocks)
    ['edges', 'lags', 'nodes', 'neighbours', 'coarse: edges', 'coarse: lags', 'coarse: nodes', 'coarse: neighbours']
    """

    _parameter_constraints: dict = {"connectivity": [HasMethods(["fit_transform", "transform"])]}
    transformers_: dict[str, Any]

    def __init__(self, connectivity: Any) -> None:
        self.connectivity = connectivity

    def fit(self, X: Sequence[Mapping[str, Any]], y: Any = None) -> Self:
        """Fit each atlas's transformer. Labels are ignored."""
        self._each_atlas("fit", X)
        return self

    def fit_transform(self, X: Sequence[Mapping[str, Any]], y: Any = None) -> Any:
        """Fit, then transform the same scans."""
        return _join(self._each_atlas("fit_transform", X))

    def transform(self, X: Sequence[Mapping[str, Any]]) -> Any:
        """Return the first atlas's graphs with the others' as further blocks, or all vectors side by side."""
        check_is_fitted(self)
        return _join(self._each_atlas("transform", X))

    @available_if(lambda self: hasattr(self.connectivity, "refine"))
    def refine(self, X: Sequence[Mapping[str, Any]], graphs: Graphs, gradient: Callable) -> Graphs:
        """Refine the first atlas's weights, as `SVARDagConnectivity.refine` does."""
        atlas, transformer = next(iter(self.transformers_.items()))
        return transformer.refine([scans[atlas] for scans in X], graphs, gradient)

    @available_if(lambda self: hasattr(self.connectivity, "get_feature_names_out"))
    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of the vector output's entries, each after its atlas's."""
        check_is_fitted(self)
        return np.concatenate(
            [f"{atlas}: " + part.get_feature_names_out() for atlas, part in self.transformers_.items()]
        )

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `device`, `n_jobs` and `verbose` reach the fitted copies too."""
        for transformer in getattr(self, "transformers_", {}).values():
            hand_down(transformer, of_the_machine(params))
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of regions in the first atlas."""
        return next(iter(self.transformers_.values())).n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those regions, where they have any."""
        return next(iter(self.transformers_.values())).feature_names_in_

    def _each_atlas(self, method: str, X: Any) -> dict[str, Any]:
        cohort = as_cohort(X)
        if not all(isinstance(scans, Mapping) for scans in cohort):
            raise ValueError('AtlasUnion takes a mapping for each recording, such as {"aal": scan, "ho": scan}.')
        if method == "transform":
            transformers = self.transformers_
        else:
            self._validate_params()
            transformers = {atlas: clone(self.connectivity) for atlas in cohort[0]}
        for index, scans in enumerate(cohort):
            _check_recording(index, scans, list(transformers))
        results = {}
        for atlas, transformer in transformers.items():
            try:
                results[atlas] = getattr(transformer, method)(in_atlas(cohort, atlas))
            except ValueError as error:
                raise ValueError(f"In atlas {atlas!r}: {error}") from error
        self.transformers_ = transformers
        return results


def _check_recording(index: int, scans: Mapping[str, Scan], atlases: list[str]) -> None:
    if set(scans) != set(atlases):
        raise ValueError(f"Scan {index} has the atlases {list(scans)}, where {atlases} are expected.")
    if len(subjects := {scan.subject for scan in scans.values()} - {None}) > 1:
        raise ValueError(f"The atlases of scan {index} name different subjects: {sorted(map(str, subjects))}.")


def _join(outputs: dict[str, Any]) -> Any:
    (_, first), *others = outputs.items()
    if not isinstance(first, Graphs):
        return np.hstack(list(outputs.values()))
    blocks = first.blocks | {f"{atlas}: {name}": block for atlas, part in others for name, block in part.blocks.items()}
    return first.with_blocks({name: replace(block, share=block.share / len(outputs)) for name, block in blocks.items()})
