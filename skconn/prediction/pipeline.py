"""Algorithm 1 of TBDS as one estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread, progress
from skconn._utils.params import COUNT, NON_NEGATIVE, StrOptions, TakesStacksMixin, shared
from skconn.connectivity.svar import SVARDagConnectivity
from skconn.data.scans import Scan, Scans, as_scans
from skconn.data.subjects import inner_folds, subjects_of
from skconn.data.targets import Targets, check_labels
from skconn.nn.runtime import check_device, one_torch_thread, to_tensor
from skconn.numerics.svar.families import Families
from skconn.prediction.networks import class_prototypes, pretrain
from skconn.prediction.refinement import Guide, Terms, refine, refine_held_out
from skconn.prediction.signed_gcn import N_FOLDS, SignedGCNClassifier
from skconn.prediction.solved import SolvedScans

_PARTS = {"connectivity": SVARDagConnectivity, "classifier": SignedGCNClassifier}
_UNSET = {"n_jobs": None, "device": "cpu", "random_state": None, "verbose": 0}
_PREDICTION_BATCH = 256


class TaskAwareDagPipeline(TakesStacksMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classify scans from SVAR graphs that the classification task shapes (TBDS, Yu et al. 2022).

    The networks are pretrained on Pearson graphs, and the classifier is trained on the solved graphs. Each round
    then refines every scan's weights through the frozen classifier, lowers the linear path's penalty on the edges
    that it found relevant, and trains it again. A new scan is refined toward its own predicted class.

    Parameters
    ----------
    connectivity : SVARDagConnectivity, optional
    classifier : SignedGCNClassifier, optional
        Nested parameters, such as ``connectivity__n_lags``, can be set also while these two are None.
    n_rounds : int, default=1
        Rounds of refinement. 0 is the paper's ablation without end-to-end training.
    mu : float, default=1.0
        Weight of the task loss against a scan's log-likelihood. At 0, labels shape no graph and no penalty.
        The paper weighs against one frame's log-likelihood, so its 10 is about 10 times the number of frames here.
    shaping : {"held-out", "labels"}, default="held-out"
        "held-out" refines a training scan as a new one is: toward the prediction of a classifier that has not
        seen it. "labels" is the paper's way, which writes each training scan's label into its graph.
    cross_entropy, contrastive, confidence_weighting : bool, default=True
        Whether refinement uses the cross-entropy, the contrastive loss, and the weight of pseudo labels.
    n_jobs : int, optional
    device : str, default="cpu"
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        These four, where set, replace those of both parts.

    Attributes
    ----------
    connectivity_ : SVARDagConnectivity
        Its graphs are unshaped, and so the ones to test for group differences.
    classifier_ : SignedGCNClassifier
    classes_ : ndarray of shape (n_classes,)
    history_ : list of dict
        The classifier's history in each ``round``, where 0 is its training on the solved graphs.

    Examples
    --------
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=8, random_state=0)
    >>> model = TaskAwareDagPipeline(random_state=0).fit(cohort.scans[:28], cohort.labels[:28])
    >>> model.predict_proba(cohort.scans[28:]).shape, model.transform(cohort.scans[28:]).shape
    ((2, 2), (2, 8, 8))
    """

    _parameter_constraints: dict = {
        **{name: [part, None] for name, part in _PARTS.items()},
        **shared(*_UNSET),
        "n_rounds": COUNT,
        "mu": NON_NEGATIVE,
        "shaping": [StrOptions({"held-out", "labels"})],
        "cross_entropy": ["boolean"],
        "contrastive": ["boolean"],
        "confidence_weighting": ["boolean"],
    }
    n_features_in_: int

    def __init__(
        self,
        connectivity: SVARDagConnectivity | None = None,
        classifier: SignedGCNClassifier | None = None,
        *,
        n_rounds: int = 1,
        mu: float = 1.0,
        shaping: str = "held-out",
        cross_entropy: bool = True,
        contrastive: bool = True,
        confidence_weighting: bool = True,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.connectivity = connectivity
        self.classifier = classifier
        self.n_rounds = n_rounds
        self.mu = mu
        self.shaping = shaping
        self.cross_entropy = cross_entropy
        self.contrastive = contrastive
        self.confidence_weighting = confidence_weighting
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Scans, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Run the loop on labelled scans.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
        y : array-like of shape (n_scans,)
        sample_weight : array-like of shape (n_scans,), optional
        groups : array-like of shape (n_scans,), optional
            Subjects, whose scans stay together in inner folds. By default, those that the scans name.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Scans, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return the DAGs that the last round trained on.

        They differ from ``fit(X, y).transform(X)``, whose classifier has seen each scan's label.
        """
        trained_on = self._fit(X, y, sample_weight, groups)
        scans = as_scans(X)
        dags = np.empty((len(scans), self.n_features_in_, self.n_features_in_))
        for index, scan in enumerate(scans):
            dags[index] = self._dag(trained_on[index]) if index in trained_on else self.transform([scan])[0]
        return dags

    def transform(self, X: Scans) -> np.ndarray:
        """Return the task-aware DAGs, of shape (n_scans, n_regions, n_regions)."""
        scans = self._check_scans(X)
        dags = (self._dag(family) for _, families in self._shape(scans) for family in families)
        return np.fromiter(dags, (float, (self.n_features_in_,) * 2), len(scans))

    def predict_proba(self, X: Scans) -> np.ndarray:
        """Return the probability of each class, of shape (n_scans, n_classes)."""
        batches = self._shape(self._check_scans(X))
        with one_torch_thread():
            model = self.classifier_._module()
            logits = [
                self.classifier_._logits(model, solved.graphs(families), np.arange(len(families)))
                for solved, families in batches
            ]
        return softmax(np.concatenate(logits), axis=1)

    def predict(self, X: Scans) -> np.ndarray:
        """Return the most probable class of each scan."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, also those of a part that is left at None."""
        params = super().get_params(deep)
        for name, part in _PARTS.items():
            if deep and params[name] is None:
                params |= {f"{name}__{key}": value for key, value in part().get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one first gives a part that is left at None its default estimator."""
        for name, part in _PARTS.items():
            if params.get(name, getattr(self, name)) is None and any(key.startswith(f"{name}__") for key in params):
                params[name] = part()
        return super().set_params(**params)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a stack of graphs fits no DataFrame."""
        return self

    def _part(self, name: str) -> Any:
        given = getattr(self, name)
        settings = {key: getattr(self, key) for key, unset in _UNSET.items() if getattr(self, key) != unset}
        part = (_PARTS[name]() if given is None else clone(given)).set_params(**settings)
        part._validate_params()
        return part

    def _fit(self, X: Scans, y: ArrayLike, sample_weight: Any, groups: Any) -> dict[int, Families]:
        """Fit, and return the last round's solution for each scan that has weight."""
        self._validate_params()
        connectivity, classifier = self._part("connectivity").set_params(output="graph"), self._part("classifier")
        device = check_device(classifier.device)
        scans = connectivity._check_scans(X, reset=True)
        labels = check_labels(
            y,
            len(scans),
            sample_weight=sample_weight,
            class_weight=classifier.class_weight,
            groups=subjects_of(scans) if groups is None else groups,
        )
        weighted = np.flatnonzero(labels.weights)
        scans, labels = [scans[index] for index in weighted], labels.subset(weighted)
        classifier.classes_ = labels.classes
        classifier.n_channels_in_, classifier.n_features_in_ = 3, connectivity.n_features_in_

        with one_blas_thread(), one_torch_thread():
            connectivity._fit(scans)
            families = self._run_rounds(classifier, SolvedScans.solve(connectivity, scans, device), labels)
        self.connectivity_, self.classifier_, self.classes_ = connectivity, classifier, labels.classes
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(
            {k: v for k, v in vars(connectivity).items() if k in ("n_features_in_", "feature_names_in_")}
        )
        return dict(zip(weighted.tolist(), families, strict=True))

    def _run_rounds(self, classifier: SignedGCNClassifier, solved: SolvedScans, labels: Targets) -> list[Families]:
        rng = check_random_state(classifier.random_state)
        folds = inner_folds(labels.strata, labels.subjects, N_FOLDS, rng)
        state = pretrain(classifier, solved, labels, folds, rng)
        families = solved.families
        self.history_: list[dict[str, float]] = []
        for number in progress(range(1 + (self.n_rounds if self.mu else 0)), "Rounds", self.verbose):
            if number:
                guide = self._guide(state.models[-1], classifier)
                if self.shaping == "labels":
                    families = refine(solved, np.arange(len(families)), guide, labels.codes)
                else:
                    families = refine_held_out(solved, folds, guide, state.models)
            graphs = solved.graphs(families)
            state = classifier._fit_round(graphs, labels, folds, rng, state, focus=number > 0)
            self.prototypes_ = class_prototypes(state, graphs, labels, folds)
            self.history_ += [{"round": number, **row} for row in classifier.history_]
        return families

    def _shape(self, scans: list[Scan]) -> Iterator[tuple[SolvedScans, list[Families]]]:
        """Solve and refine new scans, a batch at a time."""
        guide = self._guide(self.classifier_._module(), self.classifier_)
        for batch in gen_batches(len(scans), _PREDICTION_BATCH):
            solved = SolvedScans.solve(self.connectivity_, scans[batch], guide.prototypes.device)
            refines = self.mu and self.n_rounds
            yield solved, refine(solved, np.arange(len(solved.scans)), guide) if refines else solved.families

    def _guide(self, model: Any, classifier: SignedGCNClassifier) -> Guide:
        terms = Terms(self.mu, self.cross_entropy, self.contrastive, self.confidence_weighting)
        return Guide(
            model, to_tensor(self.prototypes_, classifier.device), terms, classifier.n_jobs, classifier.verbose
        )

    def _dag(self, families: Families) -> np.ndarray:
        return families.dense(self.connectivity_.n_lags)[0]

    def _check_scans(self, X: Scans) -> list[Scan]:
        check_is_fitted(self, "classifier_")
        return self.connectivity_._check_scans(X, reset=False)
