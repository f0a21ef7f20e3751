"""TBDS as one estimator, from scans to classes or to numbers."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skconn._utils.params import (
    COUNT,
    NON_NEGATIVE,
    OF_THE_MACHINE,
    HasMethods,
    StrOptions,
    TakesStacksMixin,
    hand_down,
    shared,
)
from skconn.connectivity.svar import SVARDagConnectivity
from skconn.data.graphs import Graphs
from skconn.data.scans import Scans, as_cohort, numbered
from skconn.numerics.linear.paths import check_size
from skconn.prediction.loop import Loop, Outcome, Shaper, rewired
from skconn.prediction.numbers import known_r2
from skconn.prediction.signed_gcn import GraphModel, SignedGCNClassifier, SignedGCNRegressor

# Parameters that, where set, replace those of the parts that have them.
_HANDED_DOWN = {
    "confounds": None,
    "covariates": None,
    "memory": None,
    "n_jobs": None,
    "device": "cpu",
    "random_state": None,
    "verbose": 0,
}
_TERMS = ("cross_entropy", "contrastive", "confidence_weighting")
_ENTRIES_A_BATCH = 2**26


@dataclass(kw_only=True, eq=False, repr=False)
class TaskAwareModel(TakesStacksMixin, TransformerMixin, BaseEstimator):
    """What the loop's classifier and regressor share. `_parts` holds the default transformer and graph model."""

    _parts: ClassVar[dict[str, type]]
    _head_name: ClassVar[str]
    _parameter_constraints = {
        **shared(*_HANDED_DOWN),
        "connectivity": [HasMethods(["refine"]), None],
        "n_rounds": COUNT,
        "mu": NON_NEGATIVE,
        "reweight": ["boolean"],
        "rewire": ["boolean"],
        "shaping": [StrOptions({"held-out", "labels"})],
    }

    confounds: Any = None
    covariates: Any = None
    n_rounds: int = 1
    mu: float = 1.0
    reweight: bool = True
    rewire: bool = False
    shaping: str = "held-out"
    memory: Any = None
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    def fit(
        self,
        X: Scans,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: Scans | None = None,
    ) -> Self:
        """Run the loop on labelled scans.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
        y : array-like of shape (n_scans,), or for numbers also (n_scans, n_targets)
        sample_weight : array-like of shape (n_scans,), optional
            A scan without weight is left out altogether.
        groups : array-like of shape (n_scans,), optional
            Subjects, whose scans stay together in inner folds. By default, those that the scans name.
        unlabelled : list of scans, optional
            Further scans to learn the cohort's structure and reference from, as those whose numbers are all NaN do.
        """
        self._fit(X, y, sample_weight, groups, unlabelled)
        return self

    def fit_transform(
        self,
        X: Scans,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: Scans | None = None,
    ) -> Graphs:
        """Fit, and return the DAGs as the last round shaped them.

        They differ from ``fit(X, y).transform(X)``, whose predictor has seen each scan's label.
        """
        outcome, trained_on = self._fit(X, y, sample_weight, groups, unlabelled)
        scans, dags = as_cohort(X), _dags(outcome.shaped_graphs())
        if not len(others := np.setdiff1d(np.arange(len(scans)), trained_on)):
            return dags
        whole: Any = np.concatenate([dags, self.transform(numbered(scans, others))])
        return whole.select(np.argsort([*trained_on, *others]))

    def transform(self, X: Scans) -> Graphs:
        """Return the task-aware DAGs, of shape (n_scans, n_regions, n_regions)."""
        shaped = (rewired(graphs, self._head().predictor_) for graphs in self._graphs(X, refine=True))
        return np.concatenate(list(map(_dags, shaped)))  # type: ignore[return-value]

    def adapt(self, X: Scans) -> Self:
        """Shift the scores of each site in `X`, which needs no labels, as `SignedGCNClassifier.adapt` does."""
        graphs = np.concatenate(list(self._graphs(X)))
        self._head().adapt(graphs)
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The linear path's coefficients on the channels."""
        return self._head().coef_

    @property
    def intercept_(self) -> np.ndarray:
        """The linear path's intercept."""
        return self._head().intercept_

    @property
    def n_features_in_(self) -> int:
        """The number of regions."""
        return self.connectivity_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The regions' names, where they have any."""
        return self.connectivity_.feature_names_in_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, also those of a part that is left at None."""
        params = super().get_params(deep)
        for name, part in self._parts.items():
            if deep and params[name] is None:
                params |= {f"{name}__{key}": value for key, value in part().get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one first gives a part that is left at None its default estimator.

        `device`, `n_jobs` and `verbose` reach the fitted parts too.
        """
        for name, part in self._parts.items():
            if params.get(name, getattr(self, name)) is None and any(key.startswith(f"{name}__") for key in params):
                params[name] = part()
            if hasattr(self, f"{name}_"):
                given = {
                    key: params[full] for key in OF_THE_MACHINE for full in (f"{name}__{key}", key) if full in params
                }
                hand_down(getattr(self, f"{name}_"), given)
        return super().set_params(**params)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a stack of graphs fits no DataFrame."""
        return self

    def make_parts(self) -> tuple[Any, Any]:
        """Return the unfitted transformer and graph model that `fit` would train."""
        self._validate_params()
        settings = {key: value for key, unset in _HANDED_DOWN.items() if (value := getattr(self, key)) != unset}
        connectivity, head = (
            hand_down(part() if (given := getattr(self, name)) is None else clone(given), settings)
            for name, part in self._parts.items()
        )
        return hand_down(connectivity, {"output": "graph"}), head

    def _fit(self, X: Scans, y: Any, sample_weight: Any, groups: Any, unlabelled: Any) -> tuple[Outcome, np.ndarray]:
        """Fit, and return the outcome with the indices of the scans that it trained on."""
        connectivity, head = self.make_parts()
        scans = as_cohort(X)
        targets = head.check_targets(y, len(scans), sample_weight, groups)
        weighted = np.flatnonzero(targets.weights)
        cohort = scans if len(weighted) == len(scans) else numbered(scans, weighted)
        check_size(len(weighted), _fewest_features(scans[0]) if head.linear_path else 0)
        cohort = cohort + ([] if unlabelled is None else as_cohort(unlabelled))
        graphs = connectivity.fit_transform(cohort)
        if len(graphs) > len(weighted):
            graphs = graphs.select(np.arange(len(weighted)))
        if len(weighted) < len(scans):
            y, sample_weight, groups = (_take(part, weighted) for part in (y, sample_weight, groups))

        loop = Loop(
            cohort,
            self._shaper(connectivity, head),
            self.n_rounds,
            self.reweight,
            self.rewire,
            self.shaping == "labels",
        )
        outcome = head.fit_in_loop(graphs, y, sample_weight, groups, loop)
        self.connectivity_, self.history_, self.refines_ = connectivity, outcome.history, outcome.refined
        setattr(self, self._head_name, head)
        return outcome, targets.labelled

    def _head(self) -> Any:
        return getattr(self, self._head_name)

    def _shaper(self, connectivity: Any, head: GraphModel) -> Shaper:
        terms = {name: getattr(self, name) for name in _TERMS if hasattr(self, name)}
        return Shaper(connectivity.refine, head, self.mu if self.n_rounds else 0, is_regressor(head), **terms)

    def _graphs(self, X: Scans, refine: bool = False) -> Iterator[Graphs]:
        """Yield graphs in batches, refined if asked or if the predictor was trained on such."""
        check_is_fitted(self, "connectivity_")
        scans, shaper = as_cohort(X), self._shaper(self.connectivity_, self._head())
        size = max(_ENTRIES_A_BATCH // self.n_features_in_**2, 1)
        for start in range(0, len(scans), size):
            batch = numbered(scans, range(len(scans))[start : start + size]) if start else scans[:size]
            graphs = self.connectivity_.transform(batch)
            yield shaper.shape(batch, graphs, self._head().predictor_) if refine or self.refines_ else graphs

    def _apply(self, method: Callable[[Graphs], np.ndarray], X: Scans) -> np.ndarray:
        return np.concatenate([method(graphs) for graphs in self._graphs(X)])


@dataclass(eq=False, repr=False)
class TaskAwareDagPipeline(ClassifierMixin, TaskAwareModel):
    """Classify scans from SVAR graphs that the classification task shapes (TBDS).

    The classifier is trained on the solved graphs, with a second linear path whose penalty is lower on the edges that
    the first found relevant. Each round then refines every scan's weights through the frozen classifier, and trains it
    again; a new scan is refined toward its own predicted class. Where that would change no score, it is left out.

    Parameters
    ----------
    connectivity : transformer, optional
        `SVARDagConnectivity` by default, or an `AtlasUnion` of one.
    classifier : SignedGCNClassifier, optional
        Nested parameters, such as ``connectivity__n_lags``, can be set also while these two are None.
    confounds, covariates : str or list of str, optional
        Keys of ``Scan.covariates`` whose effects are removed, and those to predict from beside the graphs.
    n_rounds : int, default=1
        Rounds of refinement. 0 is the paper's ablation without end-to-end training.
    mu : float, default=1.0
        Weight of the task loss against a scan's log-likelihood. At 0, labels shape no weight and no penalty.
        The paper weighs against one frame's log-likelihood, so its 10 is about 10 times the number of frames here.
    reweight : bool, default=True
        Whether labels shape the linear path's penalties, which is no part of the paper.
    rewire : bool, default=False
        Whether labels add and remove edges of the cohort's DAG, for the network alone (``linear_path=False``).
        Each inner fold's network reads the structure that the other folds choose. This is no part of the paper either.
    shaping : {"held-out", "labels"}, default="held-out"
        "held-out" refines a training scan as a new one is: toward the prediction of a classifier that has not
        seen it. "labels" is the paper's way, which writes each training scan's label into its graph.
    cross_entropy, contrastive, confidence_weighting : bool, default=True
        Whether refinement uses the cross-entropy, the networks' contrastive loss, and the weight of pseudo labels.
    memory : str, path or joblib.Memory, optional
        Where to cache the graphs, so that a search over the classifier's parameters solves each fold's once.
    n_jobs : int, optional
    device : str, default="cpu"
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        These five, like `confounds` and `covariates`, replace those of the parts where they are set.

    Attributes
    ----------
    connectivity_ : transformer
        Its graphs are unshaped, and so the ones to test for group differences.
    classifier_ : SignedGCNClassifier
    classes_ : ndarray of shape (n_classes,)
    coef_, intercept_ : ndarray
        The classifier's.
    refines_ : bool
        Whether predictions are made from refined graphs.
    history_ : list of dict
        The networks' history in each ``round``, where 0 is their training on the solved graphs.

    See Also
    --------
    TaskAwareDagRegressor : The same for numbers.
    SVARDagConnectivity, SignedGCNClassifier : The two parts.

    References
    ----------
    Yu et al. (2022). Learning task-aware effective brain connectivity for fMRI analysis with graph neural networks.
    IEEE Big Data.

    Examples
    --------
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=8, random_state=0)
    >>> model = TaskAwareDagPipeline(random_state=0).fit(cohort.scans[:28], cohort.labels[:28])
    >>> model.predict_proba(cohort.scans[28:]).shape, model.transform(cohort.scans[28:]).shape
    ((2, 2), (2, 8, 8))
    """

    _parts = {"connectivity": SVARDagConnectivity, "classifier": SignedGCNClassifier}
    _head_name = "classifier_"
    _parameter_constraints = {
        **TaskAwareModel._parameter_constraints,
        **{name: ["boolean"] for name in _TERMS},
        "classifier": [SignedGCNClassifier, None],
    }

    connectivity: Any = None
    classifier: SignedGCNClassifier | None = None
    _: KW_ONLY
    cross_entropy: bool = True
    contrastive: bool = True
    confidence_weighting: bool = True

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        return self._head().classes_

    def predict_proba(self, X: Scans) -> np.ndarray:
        """Return the probability of each class, of shape (n_scans, n_classes)."""
        return self._apply(lambda graphs: self._head().predict_proba(graphs), X)

    def predict(self, X: Scans) -> np.ndarray:
        """Return the most probable class of each scan."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


@dataclass(eq=False, repr=False)
class TaskAwareDagRegressor(RegressorMixin, TaskAwareModel):
    """Predict numbers from scans, as `TaskAwareDagPipeline` predicts classes.

    `y` may have many columns, and NaN where a value is missing. A scan has no error against its own predicted number,
    so by default the task shapes the penalties and no graph.

    Parameters
    ----------
    connectivity : transformer, optional
        `SVARDagConnectivity` by default, or an `AtlasUnion` of one.
    regressor : SignedGCNRegressor, optional
    confounds, covariates : str or list of str, optional
        Keys of ``Scan.covariates`` whose effects are removed, and those to predict from beside the graphs.
    n_rounds, mu, reweight, rewire, shaping, memory, n_jobs, device, random_state, verbose
        As in `TaskAwareDagPipeline`.

    Attributes
    ----------
    connectivity_ : transformer
    regressor_ : SignedGCNRegressor
    coef_, intercept_, target_names_
        The regressor's.
    history_ : list of dict

    See Also
    --------
    TaskAwareDagPipeline : The same for classes.
    SignedGCNRegressor : The model of the graphs.

    References
    ----------
    Yu et al. (2022). Learning task-aware effective brain connectivity for fMRI analysis with graph neural networks.
    IEEE Big Data.

    Examples
    --------
    >>> from skconn.datasets import make_cohort
    >>> scans = make_cohort(n_scans=30, n_regions=8, random_state=0).scans
    >>> age = [scan.covariates["age"] for scan in scans]
    >>> model = TaskAwareDagRegressor(random_state=0).fit(scans[:28], age[:28])
    >>> lower, upper = model.predict_interval(scans[28:], coverage=0.8)
    >>> lower < model.predict(scans[28:])
    array([ True,  True])
    """

    _parts = {"connectivity": SVARDagConnectivity, "regressor": SignedGCNRegressor}
    _head_name = "regressor_"
    _parameter_constraints = {**TaskAwareModel._parameter_constraints, "regressor": [SignedGCNRegressor, None]}

    connectivity: Any = None
    regressor: SignedGCNRegressor | None = None

    @property
    def target_names_(self) -> list[str] | None:
        """The columns of `y`, if it was a DataFrame."""
        return self._head().target_names_

    def predict(self, X: Scans) -> np.ndarray:
        """Return the predictions, shaped as `y` was."""
        return self._apply(lambda graphs: self._head().predict(graphs), X)

    def predict_interval(self, X: Scans, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper bounds that hold this share of new subjects' values, by the held-out errors."""
        bounds = self._apply(lambda graphs: np.stack(self._head().predict_interval(graphs, coverage), axis=1), X)
        return bounds[:, 0], bounds[:, 1]

    def score(self, X: Scans, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², as the mean over targets, each on the scans that have it."""
        return known_r2(y, self.predict(X), sample_weight, self.target_names_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _fewest_features(recording: Any) -> int:
    """Count the node features, which are known before any graph is solved."""
    scans = recording.values() if isinstance(recording, dict) else [recording]
    return sum(scan.shape[1] * (scan.shape[1] + 1) // 2 for scan in scans)


def _take(values: Any, scans: np.ndarray) -> Any:
    return None if values is None else values.iloc[scans] if hasattr(values, "iloc") else np.asarray(values)[scans]


def _dags(graphs: Graphs) -> Graphs:
    edges = graphs.channels[0]
    return Graphs({edges: graphs.blocks[edges]}, graphs.scans, [edges], ndim=3, **graphs.traits).astype(np.float64)
