"""The field's standard regressions on vectors of edges. Each keeps only a weight an edge, and no training scan."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from skconn._utils.params import Interval
from skconn.connectivity.confounds import CovariateEncoder
from skconn.data.targets import check_numbers
from skconn.numerics.covariance import critical_correlation


class _EdgeRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """A linear model of each target, fitted on the scans that have it."""

    coef_: np.ndarray
    intercept_: np.ndarray

    @abstractmethod
    def _solve(self, features: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, with a row a target, and the intercepts, for targets without gaps."""

    def _features(self, edges: np.ndarray) -> np.ndarray:
        return edges

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit a model of each target.

        Parameters
        ----------
        X : array-like of shape (n_scans, n_edges)
            A transformer's ``output="vector"``.
        y : array-like of shape (n_scans,) or (n_scans, n_targets)
            NaN is missing.
        """
        self._validate_params()
        features = self._features(validate_data(self, X, dtype=np.float64, ensure_min_samples=3))
        values = check_numbers(y, len(features)).values
        coef, intercept = np.empty((values.shape[1], features.shape[1])), np.empty(values.shape[1])
        patterns, owners = np.unique(~np.isnan(values.T), axis=0, return_inverse=True)
        for index, known in enumerate(patterns):
            alike = owners == index
            coef[alike], intercept[alike] = self._solve(features[known], values[np.ix_(known, alike)])
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if np.asarray(y).ndim == 1 else (coef, intercept)
        self.target_names_ = list(y.columns) if hasattr(y, "columns") else None
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predictions, with the columns of the training targets."""
        check_is_fitted(self)
        return self._features(validate_data(self, X, dtype=np.float64, reset=False)) @ self.coef_.T + self.intercept_


class RidgeRegressor(_EdgeRegressor):
    """scikit-learn's ``RidgeCV``, with a penalty for each target, and with missing targets.

    On tangent connectivity, it is the reference for numbers.

    Parameters
    ----------
    alphas : array-like, optional
        The penalties among which leaving one scan out chooses. By default, 19 from 0.1 to 100,000.

    Attributes
    ----------
    coef_ : ndarray of shape (n_edges,) or (n_targets, n_edges)
    intercept_ : float or ndarray of shape (n_targets,)
    target_names_ : list or None
        The columns of a DataFrame of targets.

    See Also
    --------
    GeometricTangent : The features of ``make_model("tangent", task="regression")``.

    Examples
    --------
    >>> edges = np.random.default_rng(0).normal(size=(40, 6))
    >>> RidgeRegressor().fit(edges, 2 * edges[:, 0]).coef_[0].round(1).item()
    2.0
    """

    _parameter_constraints: dict = {"alphas": ["array-like", None]}
    _default_alphas = np.logspace(-1, 5, 19)

    def __init__(self, alphas: ArrayLike | None = None) -> None:
        self.alphas = alphas

    def _solve(self, features: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alphas = self._default_alphas if self.alphas is None else self.alphas
        ridge = RidgeCV(alphas, alpha_per_target=True).fit(features, values)
        return ridge.coef_, ridge.intercept_


class KernelRidgeRegressor(RidgeRegressor):
    """Kernel ridge regression, whose kernel is the correlation between two scans' edges.

    That kernel is the product of the edges once each scan's are centred and scaled, so a weight an edge serves in
    place of the training scans. The intercept is not penalised.

    Parameters
    ----------
    alphas : array-like, optional
        The penalties among which leaving one scan out chooses. By default, 19 from 0.001 to 1,000.

    Attributes
    ----------
    coef_, intercept_, target_names_
        As in `RidgeRegressor`. The weights are those of the centred and scaled edges.

    See Also
    --------
    RidgeRegressor, CPMRegressor : The other baselines for numbers.

    References
    ----------
    He et al. (2020). Deep neural networks and kernel regression achieve comparable accuracies for functional
    connectivity prediction of behavior and demographics. NeuroImage 206.
    """

    _default_alphas = np.logspace(-3, 3, 19)

    def _features(self, edges: np.ndarray) -> np.ndarray:
        return normalize(edges - edges.mean(axis=1, keepdims=True), copy=False)


class CPMRegressor(_EdgeRegressor):
    """Connectome-based predictive modelling.

    It selects the edges that correlate with the target, sums each scan's positive and negative ones apart, and
    regresses the target on the two sums. Where no edge passes, it predicts the mean.

    Parameters
    ----------
    threshold : float, default=0.01
        The two-sided p-value of Pearson's r under which an edge is selected.

    Attributes
    ----------
    coef_, intercept_, target_names_
        As in `RidgeRegressor`. All edges of one sum share their weight, and the others have none.

    See Also
    --------
    RidgeRegressor, KernelRidgeRegressor : The other baselines for numbers.

    References
    ----------
    Shen et al. (2017). Using connectome-based predictive modeling to predict individual behavior from brain
    connectivity. Nature Protocols 12.

    Examples
    --------
    >>> edges = np.random.default_rng(0).normal(size=(80, 4))
    >>> CPMRegressor().fit(edges, edges[:, 0] - 2 * edges[:, 1]).coef_.round(1).tolist()
    [1.0, -2.0, 0.0, 0.0]
    """

    _parameter_constraints: dict = {"threshold": [Interval(Real, 0, 1, closed="right")]}

    def __init__(self, threshold: float = 0.01) -> None:
        self.threshold = threshold

    def _solve(self, features: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edges, targets = (normalize(part - part.mean(axis=0), axis=0, copy=False) for part in (features, values))
        least = critical_correlation(self.threshold, len(values) - 2)
        coef, intercept = [], []
        for target, correlations in zip(values.T, targets.T @ edges, strict=True):
            networks = np.array([correlations > least, correlations < -least], float)
            line = LinearRegression().fit(features @ networks.T, target)
            coef.append(line.coef_ @ networks)
            intercept.append(line.intercept_)
        return np.array(coef), np.array(intercept)


class ResidualPipeline(Pipeline):
    """A regression pipeline that learns what confounds leave of its targets.

    Removing confounds from the edges alone would leave their share of a target as noise that no edge can explain,
    which misleads a ridge's choice of penalty.

    Parameters
    ----------
    steps : list of (name, estimator)
    confounds : list of str, optional
        Keys of ``Scan.covariates``. Only training needs them. By default, all that the training scans carry.
    transform_input, memory, verbose
        As in scikit-learn's ``Pipeline``.

    See Also
    --------
    skconn.ConfoundRemover : Removes confounds from the edges, as suits a classifier.
    """

    def __init__(
        self,
        steps: list,
        *,
        confounds: Sequence[str] | None = None,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.confounds = confounds

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the steps on each target's residuals, plus its mean."""
        design = CovariateEncoder(self.confounds).set_output(transform="default").fit_transform(X)
        values = check_numbers(y, len(design)).values.copy()
        for target in values.T:
            known = ~np.isnan(target)
            target -= design @ LinearRegression().fit(design[known], target[known]).coef_
        residuals = pd.DataFrame(values, columns=y.columns) if hasattr(y, "columns") else values.reshape(np.shape(y))
        return super().fit(X, residuals, **params)
