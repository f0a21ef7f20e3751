"""Covariates as numbers, and their removal from graphs."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags, gen_batches, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread
from skconn._utils.params import HasMethods
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.covariates import as_categories, as_names, as_numbers, covariate_table, is_categorical
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, as_scans
from skconn.data.subjects import subjects_of

_NAMES = [str, list, tuple, None]
_SCANS_A_BATCH = 64


class CovariateWarning(UserWarning):
    """Some covariates are missing or of an unknown category, and count as the training average."""


class CovariateEncoder(TransformerMixin, BaseEstimator):
    """Turn the covariates that scans carry into a table of numbers.

    Numbers are standardised, and categories become centred indicator columns, so zero is always the training average.
    A missing value is zero, with a warning. So is a category that fewer than two training subjects had. A number
    that is the same for all training subjects but one is zero throughout.

    Parameters
    ----------
    covariates : str or list of str, optional
        Keys of ``Scan.covariates``. By default, all that the training scans carry.
    categorical : str or list of str, optional
        Covariates whose numbers are codes. Text is always categorical, and so is a covariate called ``site``,
        ``site_id``, ``scanner`` or the like.

    Attributes
    ----------
    covariates_ : list of str
    categories_ : dict
        The known categories of each categorical covariate, as text.
    means_, scales_ : dict
        What is subtracted from each covariate's columns, and what they are divided by.

    Examples
    --------
    >>> scans = [Scan(np.eye(8), covariates={"site": s, "age": a}) for s, a in zip("AABB", [8, 12, 8, 12])]
    >>> CovariateEncoder().set_output(transform="pandas").fit_transform(scans).head(3)
       site=A  site=B  age
    0     0.5    -0.5 -1.0
    1     0.5    -0.5  1.0
    2    -0.5     0.5 -1.0
    """

    _parameter_constraints: dict = {"covariates": _NAMES, "categorical": _NAMES}

    def __init__(
        self, covariates: str | Sequence[str] | None = None, *, categorical: str | Sequence[str] | None = None
    ) -> None:
        self.covariates = covariates
        self.categorical = categorical

    def fit(self, X: Scans, y: Any = None) -> Self:
        """Learn each covariate's categories, or its mean and spread. Labels are ignored."""
        self._validate_params()
        scans = as_scans(X)
        table = covariate_table(scans, self.covariates)
        if table.columns.empty:
            raise ValueError('The scans carry no covariates. Pass each as Scan(signals, covariates={"site": ...}).')
        subjects = subjects_of(scans)

        self.covariates_ = list(table)
        self.categories_: dict[str, list[str]] = {}
        self.means_, self.scales_ = {}, {}
        for name, values in table.items():
            if name in as_names(self.categorical) or is_categorical(values):
                n_subjects = pd.Series(subjects).groupby(as_categories(values)).nunique()
                self.categories_[name] = n_subjects.index[n_subjects > 1].tolist()
            columns = self._columns(values)
            self.means_[name] = columns.mean().fillna(0).to_numpy(float)
            self.scales_[name] = 1.0 if name in self.categories_ else _scale(columns[name], subjects)
        return self

    def transform(self, X: Scans) -> np.ndarray:
        """Return the table, of shape (n_scans, n_columns)."""
        check_is_fitted(self)
        blocks = []
        for name, values in covariate_table(as_scans(X), self.covariates_).items():
            columns = self._columns(values)
            if (unknown := columns.isna().all(axis=1)).any():
                _warn_of_unknown(values[unknown])
            blocks.append(((columns - self.means_[name]) / self.scales_[name]).fillna(0).to_numpy(float))
        return np.hstack(blocks)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the columns' names, such as ``age`` and ``site=NYU``."""
        check_is_fitted(self)
        names = []
        for name in self.covariates_:
            names += [f"{name}={level}" for level in self.categories_[name]] if name in self.categories_ else [name]
        return np.array(names, dtype=object)

    def _columns(self, values: pd.Series) -> pd.DataFrame:
        """Return one covariate's columns before centring, with NaN in the rows that are unknown."""
        if values.name not in self.categories_:
            return as_numbers(values).to_frame()
        indicators = pd.get_dummies(as_categories(values), dtype=float)
        indicators = indicators.reindex(columns=self.categories_[values.name], fill_value=0.0)
        return indicators.where(indicators.any(axis=1), axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class ConfoundRemover(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Remove site, motion, age or the like from the output of a connectivity transformer.

    `fit` regresses every entry of the output on the training scans' covariates. `transform` subtracts what a scan's
    own covariates predict and keeps the cohort's mean, so nothing is learned from test scans or from labels.

    Parameters
    ----------
    connectivity : transformer
        From scans to graphs, matrices or vectors: one of skconn's, or nilearn's ``ConnectivityMeasure``.
    covariates : str or list of str, optional
        Keys of ``Scan.covariates``. By default, all that the training scans carry.
    categorical : str or list of str, optional
        Covariates whose numbers are codes, as in `CovariateEncoder`.

    Attributes
    ----------
    connectivity_ : transformer
    encoder_ : CovariateEncoder
    coef_ : ndarray of shape (n_columns, ...)
        The effect of each of the encoder's columns on one scan's output.

    Notes
    -----
    A site that `fit` did not see has no estimate, so its scans keep their site effect and lose only the other
    covariates' effects, with a warning. A training site of one scan, or of one subject, is treated likewise: its
    estimate would be that person's own graph, and subtracting it would leave nothing of them.

    An entry that is zero in all training scans stays zero, so a cohort's DAG stays acyclic. Other zeros move, such as
    the edges of a region that is dead in some scans.

    Examples
    --------
    >>> from skconn import FunctionalConnectivity
    >>> signals = np.random.default_rng(0).normal(size=(6, 50, 4))
    >>> scans = [Scan(scan, covariates={"site": site}) for scan, site in zip(signals, "AAABBB")]
    >>> graphs = ConfoundRemover(FunctionalConnectivity(output="matrix"), "site").fit_transform(scans)
    >>> np.allclose(graphs[:3].mean(axis=0), graphs[3:].mean(axis=0))
    True
    """

    _parameter_constraints: dict = {
        "connectivity": [HasMethods(["fit_transform", "transform"])],
        **CovariateEncoder._parameter_constraints,
    }

    def __init__(
        self,
        connectivity: Any,
        covariates: str | Sequence[str] | None = None,
        *,
        categorical: str | Sequence[str] | None = None,
    ) -> None:
        self.connectivity = connectivity
        self.covariates = covariates
        self.categorical = categorical

    def fit(self, X: Scans, y: Any = None) -> Self:
        """Fit the transformer, and the covariates' effects on its output."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Scans, y: Any = None) -> np.ndarray:
        """Fit, then transform the same scans."""
        self._validate_params()
        scans = as_scans(X)
        encoder = CovariateEncoder(self.covariates, categorical=self.categorical).set_output(transform="default")
        design = encoder.fit_transform(scans)
        if np.linalg.matrix_rank(np.c_[np.ones(len(scans)), design]) == len(scans):
            raise ValueError(
                f"The covariates {encoder.covariates_} explain all {len(scans)} scans exactly, so nothing would be "
                "left of the graphs. Name fewer covariates, or give more scans."
            )
        connectivity = clone(self.connectivity)
        output = np.asarray(connectivity.fit_transform(self._inputs(scans), y))
        self.encoder_, self.connectivity_, self.coef_ = encoder, connectivity, _regress(output, design)
        return self._remove(output, design, scans)

    def transform(self, X: Scans) -> np.ndarray:
        """Return the transformer's output, less what each scan's covariates predict."""
        check_is_fitted(self)
        scans = as_scans(X)
        design = self.encoder_.transform(scans)
        return self._remove(np.asarray(self.connectivity_.transform(self._inputs(scans))), design, scans)

    @available_if(lambda self: hasattr(self.connectivity, "get_feature_names_out"))
    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of the vector output's entries."""
        check_is_fitted(self)
        return self.connectivity_.get_feature_names_out(input_features)

    set_output = ConnectivityTransformer.set_output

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
        return [scan.signals for scan in scans] if takes_only_arrays else scans

    def _remove(self, output: np.ndarray, design: np.ndarray, scans: list[Scan]) -> Any:
        cleaned = np.empty_like(output)
        with one_blas_thread():
            for index, row in enumerate(design):
                cleaned[index] = output[index] - np.tensordot(row, self.coef_, axes=1)
        return cleaned if cleaned.ndim == 2 else Graphs.from_array(cleaned, [scan.record for scan in scans])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.connectivity).input_tags
        tags.transformer_tags.preserves_dtype = []
        return tags


def _regress(output: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return least-squares slopes on centred columns, without a float64 copy of the whole stack."""
    coef = np.zeros((design.shape[1], *output.shape[1:]))
    with one_blas_thread():
        solver = np.linalg.pinv(design, rtol=1e-10)
        for batch in gen_batches(len(output), _SCANS_A_BATCH):
            # Any offset leaves the slopes alone, and this one gives a constant entry slopes of exactly zero.
            coef += np.tensordot(solver[:, batch], output[batch] - output[0], axes=1)
    return coef


def _scale(numbers: pd.Series, subjects: np.ndarray) -> float:
    """A number that singles out one subject, such as a rare 0/1 code, would have that person's graph as its slope."""
    n_subjects = pd.Series(subjects).groupby(numbers).nunique()
    if len(n_subjects) == 2 and n_subjects.min() == 1 < n_subjects.max():
        return np.inf
    return float(numbers.std(ddof=0)) if len(n_subjects) > 1 else 1.0


def _warn_of_unknown(values: pd.Series) -> None:
    """Name the values and not the scans, whose numbers within a fold mean nothing to the caller."""
    warnings.warn(
        f"{values.name!r} counts as the training average where it is missing, or of a category that fewer than two "
        f"training subjects had: {', '.join(sorted(set(as_categories(values).map(str)))[:10])}.",
        CovariateWarning,
        stacklevel=4,
    )
