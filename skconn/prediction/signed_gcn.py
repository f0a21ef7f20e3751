"""The classifier and the regressor of graphs: a linear path, with the signed graph network of TBDS beside it."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread
from skconn._utils.params import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_COUNT,
    Interval,
    StrOptions,
    TakesStacksMixin,
    shared,
    validate_params,
)
from skconn.data.graph_checks import check_graphs
from skconn.data.graphs import NODE_VIEWS, Graphs
from skconn.data.leaks import remember_subjects, warn_of_seen_subjects
from skconn.data.subjects import inner_folds
from skconn.data.targets import Targets, check_labels, check_numbers
from skconn.numerics.devices import check_device
from skconn.prediction.fitting import Fit, fit_predictor
from skconn.prediction.loop import Loop, Outcome, run_loop
from skconn.prediction.numbers import COVERAGES, error_quantiles, known_r2
from skconn.prediction.predictor import Predictor, sites_of
from skconn.prediction.settings import Settings

N_FOLDS = 3
MIN_SUBJECTS_TO_ADAPT = 5
_AUTO = StrOptions({"auto"})


@dataclass(kw_only=True, eq=False, repr=False)
class GraphModel(TakesStacksMixin, Settings, BaseEstimator, ABC):
    """What the classifier and the regressor share. They differ in their targets, and in what they make of scores."""

    _parameter_constraints = {
        **shared("confounds", "covariates", "n_jobs", "device", "random_state", "verbose"),
        "linear_path": ["boolean"],
        "network": ["boolean", StrOptions({"always"})],
        "negative_edges": ["boolean"],
        "compress_channels": ["boolean", _AUTO],
        "n_layers": POSITIVE_COUNT,
        "width": [*POSITIVE_COUNT, _AUTO],
        "dropout": FRACTION,
        "sparsity": [*NON_NEGATIVE, _AUTO],
        "max_epochs": POSITIVE_COUNT,
        "patience": [*POSITIVE_COUNT, _AUTO],
        "batch_size": POSITIVE_COUNT,
        "learning_rate": [*POSITIVE, _AUTO],
        "weight_decay": NON_NEGATIVE,
    }

    @abstractmethod
    def check_targets(self, y: ArrayLike, n_scans: int, sample_weight: Any = None, groups: Any = None) -> Targets:
        """Check and encode `y`, as `fit` does."""

    @abstractmethod
    def _keep(self, fit: Fit, targets: Targets, y: Any) -> None:
        """Store what only this kind of model needs."""

    @abstractmethod
    def _slopes(self, scores: np.ndarray, column: int) -> np.ndarray:
        """Return the gradient in the scores of what `attribute` explains."""

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train on the graphs of labelled scans.

        Parameters
        ----------
        X : Graphs, or array of shape (n_scans, [n_channels,] n_regions, n_regions)
        y : array-like of shape (n_scans,), or for numbers also (n_scans, n_targets)
        sample_weight : array-like of shape (n_scans,), optional
        groups : array-like of shape (n_scans,), optional
            Subjects, whose scans stay together in inner folds. By default, those that the graphs name.
        """
        self.fit_in_loop(X, y, sample_weight, groups, None)
        return self

    def fit_in_loop(self, X: Any, y: ArrayLike, sample_weight: Any, groups: Any, loop: Loop | None) -> Outcome | None:
        """Fit through the rounds of a task-aware `loop`, as `TaskAwareDagPipeline` has it do."""
        self._validate_params()
        graphs = check_graphs(X, self)
        targets = self.check_targets(y, len(graphs), sample_weight, graphs.subjects if groups is None else groups)
        if len(used := targets.labelled) < len(graphs):
            graphs, targets = graphs.select(used), targets.subset(used)
            if loop is not None:
                loop = loop._replace(scans=[loop.scans[scan] for scan in used])
        rng = check_random_state(self.random_state)
        arguments = graphs, targets, inner_folds(targets.strata, targets.subjects, N_FOLDS, rng), self, rng
        with one_blas_thread():
            outcome = None if loop is None else run_loop(*arguments, loop)
            fit = fit_predictor(*arguments) if outcome is None else outcome.fit
        self.predictor_: Predictor = fit.predictor
        self.history_ = fit.history
        self._seen_subjects = remember_subjects(graphs.scans)
        self._keep(fit, targets, y)
        return outcome

    def adapt(self, X: Any) -> Self:
        """Shift the scores of each site in `X`, which needs no labels, so that their mean is that of training.

        The shift then applies to all later scans of that site; to all that name no site, where these name none. It
        suits a site whose people are like the training cohort's, in age or in their share of patients.
        """
        check_is_fitted(self)
        if self.predictor_.mean_scores is None:
            raise ValueError("This model is from skconn 0.1, which kept no mean score. Fit it again.")
        unadapted = replace(self.predictor_, site_offsets={})
        graphs = unadapted.complete(check_graphs(X, self, reset=False))
        scores, sites, subjects = unadapted.scores(graphs, self.device), np.array(sites_of(graphs)), graphs.subjects
        offsets = dict(self.predictor_.site_offsets)
        for site in np.unique(sites).tolist():
            if (n_subjects := len(set(subjects[sites == site]))) < MIN_SUBJECTS_TO_ADAPT:
                raise ValueError(f"Site {site!r} has {n_subjects} subjects; adapting needs {MIN_SUBJECTS_TO_ADAPT}.")
            weights = (sites == site) / np.bincount(subjects)[subjects]
            offsets[site] = np.average(scores, axis=0, weights=weights) - unadapted.mean_scores
        self.predictor_ = replace(unadapted, site_offsets=offsets)
        return self

    def attribute(self, X: Any, atlas: str | None = None) -> np.ndarray:
        """Return what each entry of each graph adds to the log-odds of each class, or to each number.

        That is the gradient times the entry's distance from the training mean, which is exact for the linear path.
        What a view of the node features adds counts toward those: an amplitude's toward its region's diagonal entry.
        For an `AtlasUnion`'s graphs, `atlas` names one of those after the first.

        Returns
        -------
        attributions : ndarray of shape (n_scans, n_classes or n_targets, n_channels, n_regions, n_regions)
        """
        predictor, graphs = self._complete(X)
        scores, blocks = predictor.scores(graphs, self.device), graphs.blocks
        slopes = np.stack([self._slopes(scores, column) for column in range(scores.shape[1])], axis=1)

        prefix = "" if atlas is None else f"{atlas}: "
        if prefix + predictor.channels[0] not in blocks:
            others = sorted({name.rpartition(": ")[0] for name in blocks} - {""})
            raise ValueError(f"atlas must be None for the first, or one of {others}; got {atlas!r}.")
        gradients = [] if prefix else [predictor.gradients(graphs, one, self.device) for one in slopes.swapaxes(0, 1)]

        def of_block(name: str) -> np.ndarray:
            deviation = (blocks[name].layout.unpack(blocks[name].values) - predictor.means[name])[:, np.newaxis]
            if prefix:  # Only the linear path reads the other atlases.
                return np.tensordot(slopes, predictor.coefs[name], 1) * deviation
            return np.stack([gradient[name] for gradient in gradients], axis=1) * deviation

        attributions = np.stack([of_block(prefix + name) for name in predictor.channels], axis=2)
        for added in (of_block(prefix + name) for name in NODE_VIEWS if prefix + name in blocks):
            attributions[:, :, -1] += added if added.ndim == 4 else added[..., np.newaxis] * np.eye(added.shape[-1])
        return attributions

    @property
    def coef_(self) -> np.ndarray:
        """The linear path's coefficients on the channels."""
        return self._as_reported(np.stack([self.predictor_.coefs[name] for name in self.predictor_.channels], axis=1))

    @property
    def block_coef_(self) -> dict[str, np.ndarray]:
        """The linear path's coefficients on each block, channel or not."""
        return {name: self._as_reported(coef) for name, coef in self.predictor_.coefs.items()}

    @property
    def intercept_(self) -> np.ndarray:
        """The linear path's intercept."""
        return self._as_reported(self.predictor_.intercept)

    @property
    def network_weight_(self) -> float:
        """The networks' weight in the scores; with many targets, the largest."""
        return float(sum((kind["weights"] for kind in self.predictor_.ensembles), np.zeros(1)).max())

    def _as_reported(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def _validate_params(self) -> None:
        super()._validate_params()
        if not (self.linear_path or self.network):
            raise ValueError("linear_path and network are both False, which leaves no model. Set one to True.")
        check_device(self.device)

    def _complete(self, X: Any) -> tuple[Predictor, Graphs]:
        check_is_fitted(self)
        graphs = self.predictor_.complete(check_graphs(X, self, reset=False))
        if absent := sorted(self.predictor_.coefs.keys() - graphs.blocks.keys()):
            warnings.warn(
                f"These graphs lack {', '.join(absent)}, which fit saw and which now count as their training mean. "
                "Pass the transformer's output as it is: a plain or an edited array holds only the channels.",
                stacklevel=4,
            )
        return self.predictor_, graphs

    def _scores(self, X: Any) -> np.ndarray:
        with one_blas_thread():
            predictor, graphs = self._complete(X)
            warn_of_seen_subjects(graphs.scans, getattr(self, "_seen_subjects", {}))
            return predictor.scores(graphs, self.device)


@dataclass(kw_only=True, eq=False, repr=False)
class SignedGCNClassifier(ClassifierMixin, GraphModel):
    """Classify graphs with a regularised linear path, and a signed graph convolutional network where that helps.

    The linear path is a ridge regression on every block of the graphs, with a penalty for each that the labels choose.
    Where products of edges predict its errors, a narrow network for each of three inner folds learns what it leaves.
    Held-out scores decide those networks' weight, which is zero unless they clearly help, and calibrate the
    probabilities.

    `X` is the ``"graph"`` output of a connectivity transformer, or a stack of shape (n_scans, n_regions, n_regions),
    whose rows then serve as node features.

    Parameters
    ----------
    confounds : str or list of str, optional
        Keys of ``Scan.covariates``, such as site and motion, whose effects are removed from targets and scores.
    covariates : str or list of str, optional
        Keys of ``Scan.covariates``, such as age and sex, to predict from beside the graphs.
    linear_path : bool, default=True
        False gives the network alone: wide networks of residual layers then take the linear path's place.
    network : bool or "always", default=True
        True trains narrow networks where they have a prospect of helping. False gives the linear path alone.
    negative_edges : bool, default=True
        Whether the graph layers pass messages along negative edges.
    compress_channels : bool or "auto", default="auto"
        Whether the network learns a blend of the edge channels, whose rows are also its node features, or takes
        their sum and the given features. "auto" learns one for more than two edge channels.
    n_layers : int, default=1
        Graph layers. The affinity paper has three.
    width : int or "auto", default="auto"
        Features of a node in each layer. "auto" is 8 for the narrow networks, and 128 for the wide ones.
    dropout : float, default=0.2
        Share of the embedding that training drops.
    sparsity : float or "auto", default="auto"
        Weight of a group lasso on the nodes and node features that a narrow network reads, over the root of the number
        of scans. It lets a narrow network find an interaction of a few edges among many. "auto" is 0.5.
    max_epochs : int, default=200
    patience : int or "auto", default="auto"
        Epochs without a lower held-out loss after which a network stops. "auto" waits an epoch for every four
        scans, but less where epochs are costly: down to 3, or for a wide network 1.
    batch_size : int, default=32
    learning_rate : float or "auto", default="auto"
        "auto" is 0.015 for the narrow networks, and 0.001 for the wide ones.
    weight_decay : float, default=0.01
    class_weight : dict, "balanced" or None, default=None
    n_jobs : int, optional
        Inner folds to train at once.
    device : str, default="cpu"
        Where the networks run.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1 or n_classes, n_channels, n_regions, n_regions)
        The linear path's coefficients; of two classes, on the log-odds of the second.
    block_coef_ : dict
        The same for each block by name, with those that are no channel, such as amplitudes and covariates.
    intercept_ : ndarray of shape (1 or n_classes,)
    network_weight_ : float
        The networks' weight in the logits.
    history_ : list of dict
        ``network`` ("wide" or "narrow"), ``fold``, ``epoch``, ``train_loss`` and ``valid_loss`` for each epoch of each
        network, if any was trained.

    See Also
    --------
    SignedGCNRegressor : The same model for numbers.
    TaskAwareDagPipeline : This classifier in a loop with its graphs.

    References
    ----------
    Yu et al. (2022). Learning task-aware effective brain connectivity for fMRI analysis with graph neural networks.
    IEEE Big Data.

    Examples
    --------
    >>> from skconn import FunctionalConnectivity
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=8, random_state=0)
    >>> graphs = FunctionalConnectivity("tangent").fit_transform(cohort.scans)
    >>> SignedGCNClassifier(random_state=0).fit(graphs, cohort.labels).predict_proba(graphs).shape
    (30, 2)
    """

    _parameter_constraints = {**GraphModel._parameter_constraints, **shared("class_weight")}

    class_weight: dict | str | None = None

    def check_targets(self, y: ArrayLike, n_scans: int, sample_weight: Any = None, groups: Any = None) -> Targets:
        """Check and encode `y`, as `fit` does."""
        return check_labels(y, n_scans, sample_weight=sample_weight, class_weight=self.class_weight, groups=groups)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (n_scans, n_classes)."""
        return softmax(self._scores(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each scan."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _keep(self, fit: Fit, targets: Targets, y: Any) -> None:
        self.classes_ = targets.classes

    def _slopes(self, scores: np.ndarray, column: int) -> np.ndarray:
        own = np.arange(scores.shape[1]) == column
        return own - softmax(np.where(own, -np.inf, scores), axis=1)

    def _as_reported(self, rows: np.ndarray) -> np.ndarray:
        return np.diff(rows, axis=0) if len(rows) == 2 else rows


@dataclass(kw_only=True, eq=False, repr=False)
class SignedGCNRegressor(RegressorMixin, GraphModel):
    """Predict numbers from graphs, as `SignedGCNClassifier` predicts classes.

    `y` may have many columns, and NaN where a value is missing. Each column has its own noise and calibration.

    Parameters
    ----------
    confounds, covariates : str or list of str, optional
        Keys of ``Scan.covariates`` whose effects are removed, and those to predict from beside the graphs.
    linear_path, network, negative_edges, compress_channels, n_layers, width, dropout, sparsity
        The model, as in `SignedGCNClassifier`.
    max_epochs, patience, batch_size, learning_rate, weight_decay, n_jobs, device, random_state, verbose
        Its training, likewise.

    Attributes
    ----------
    coef_ : ndarray of shape ([n_targets,] n_channels, n_regions, n_regions)
    block_coef_ : dict
    intercept_ : float or ndarray of shape (n_targets,)
    network_weight_ : float
    history_ : list of dict
        As in `SignedGCNClassifier`.
    target_names_ : list of str, or None
        The columns of `y`, if it was a DataFrame.
    error_quantiles_ : ndarray of shape (201, n_targets)
        The absolute held-out error that covers 0, 0.5, ... 100 percent of new scans.

    See Also
    --------
    SignedGCNClassifier : The same model for classes.
    TaskAwareDagRegressor : This regressor with its graphs, from scans.

    References
    ----------
    Barber et al. (2021). Predictive inference with the jackknife+. Annals of Statistics 49.

    Examples
    --------
    >>> graphs = np.random.default_rng(0).normal(size=(80, 4, 4))
    >>> age = 40 + 10 * graphs[:, 0, 1]
    >>> model = SignedGCNRegressor(random_state=0).fit(graphs[:60], age[:60])
    >>> model.score(graphs[60:], age[60:]) > 0.9
    True
    >>> lower, upper = model.predict_interval(graphs[60:], coverage=0.9)
    """

    def check_targets(self, y: ArrayLike, n_scans: int, sample_weight: Any = None, groups: Any = None) -> Targets:
        """Check and encode `y`, as `fit` does."""
        return check_numbers(y, n_scans, sample_weight=sample_weight, groups=groups)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions, shaped as `y` was."""
        return self._as_reported(self._scores(X).T).T

    @validate_params({"coverage": [Interval(Real, 0, 1, closed="neither")]}, prefer_skip_nested_validation=True)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper bounds that hold this share of new subjects' values, by the held-out errors.

        They are infinite where training had too few subjects to vouch for the share: 9 for 0.9, and 19 for 0.95.
        """
        predicted = self.predict(X)
        margin = self._as_reported(self.error_quantiles_[np.searchsorted(COVERAGES, coverage - 1e-9)])
        return predicted - margin, predicted + margin

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², as the mean over targets, each on the scans that have it."""
        return known_r2(y, self.predict(X), sample_weight, self.target_names_)

    def _keep(self, fit: Fit, targets: Targets, y: Any) -> None:
        self.target_ndim_ = np.asarray(y).ndim
        self.target_names_ = list(map(str, y.columns)) if hasattr(y, "columns") else None
        self.error_quantiles_ = error_quantiles(fit.held_out - targets.values, targets.subject_weights)

    def _slopes(self, scores: np.ndarray, column: int) -> np.ndarray:
        return np.zeros_like(scores) + (np.arange(scores.shape[1]) == column)

    def _as_reported(self, rows: np.ndarray) -> np.ndarray:
        return rows[0] if self.target_ndim_ == 1 else rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
