"""Covariates as numbers, and their removal from graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread
from skconn._utils.params import HasMethods, TakesStacksMixin
from skconn.connectivity.adjuster import ConnectivityAdjuster
from skconn.data.covariates import Encoding, as_names
from skconn.data.graphs import Graphs
from skconn.data.scans import Scans, as_scans, in_atlas
from skconn.numerics.slopes import fit_slopes

_NAMES = [str, list, tuple, None]


class CovariateEncoder(TakesStacksMixin, TransformerMixin, BaseEstimator):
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
    >>> from skconn import Scan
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
        encoding = Encoding.fit(_described(X), self.covariates, as_names(self.categorical))
        self.covariates_, self.categories_, self.means_, self.scales_ = encoding
        return self

    def transform(self, X: Scans) -> np.ndarray:
        """Return the table, of shape (n_scans, n_columns)."""
        check_is_fitted(self)
        return Encoding(self.covariates_, self.categories_, self.means_, self.scales_).encode(_described(X))

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the columns' names, such as ``age`` and ``site=NYU``."""
        check_is_fitted(self)
        names = []
        for name in self.covariates_:
            names += [f"{name}={level}" for level in self.categories_[name]] if name in self.categories_ else [name]
        return np.array(names, dtype=object)


class ConfoundRemover(ConnectivityAdjuster):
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
    view_coefs_ : dict
        The same for each block of the graphs that is no channel.

    Notes
    -----
    A site that `fit` did not see has no estimate, so its scans keep their site effect and lose only the other
    covariates' effects, with a warning. A training site of one scan, or of one subject, is treated likewise: its
    estimate would be that person's own graph, and subtracting it would leave nothing of them.

    An entry that is zero in all training scans stays zero, so a cohort's DAG stays acyclic. A dead region's entries
    move, but still count as missing.

    See Also
    --------
    ComBat : Even out the sites' spreads too.
    SignedGCNClassifier : Its ``confounds`` also hold steady on a site that `fit` never saw.

    Examples
    --------
    >>> from skconn import FunctionalConnectivity, Scan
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

    def fit_transform(self, X: Scans, y: Any = None) -> Any:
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
        self.encoder_, self.connectivity_ = encoder, clone(self.connectivity)
        output = self.connectivity_.fit_transform(self._inputs(scans), y)
        with one_blas_thread():
            coefs = {name: fit_slopes(values, design) for name, values in self._columns(output, scans).items()}
        if isinstance(output, Graphs):
            channels = [output.blocks[name].layout.unpack(coefs.pop(name)) for name in output.channels]
            self.coef_, self.view_coefs_ = np.stack(channels, axis=1).reshape(-1, *output.shape[1:]), coefs
        else:
            self.coef_, self.view_coefs_ = coefs["output"].reshape(-1, *np.shape(output)[1:]), {}
        return self._remove(output, design)

    def transform(self, X: Scans) -> Any:
        """Return the transformer's output, less what each scan's covariates predict."""
        check_is_fitted(self)
        scans = as_scans(X)
        design = self.encoder_.transform(scans)
        return self._remove(self.connectivity_.transform(self._inputs(scans)), design)

    def _remove(self, output: Any, design: np.ndarray) -> Any:
        def less(values: np.ndarray, coef: np.ndarray) -> np.ndarray:
            cleaned = np.empty_like(values)
            for index, row in enumerate(design):
                cleaned[index] = values[index] - np.tensordot(row, coef, axes=1)
            return cleaned

        with one_blas_thread():
            if not isinstance(output, Graphs):
                return less(np.asarray(output), self.coef_)
            blocks = output.blocks
            channels = self.coef_.reshape(len(self.coef_), -1, *output.shape[-2:]).swapaxes(0, 1)
            coefs = {name: blocks[name].layout.pack(coef) for name, coef in zip(output.channels, channels, strict=True)}
            coefs |= self.view_coefs_
            return output.with_blocks({k: replace(b, values=less(b.values, coefs[k])) for k, b in blocks.items()})


def _described(X: Any) -> list:
    return X.scans if isinstance(X, Graphs) else in_atlas(X)
