"""Every model of the benchmark by name, ready to take scans."""

from collections.abc import Callable, Sequence
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import skconn
from skconn import baselines


def _pearson() -> BaseEstimator:
    return skconn.FunctionalConnectivity("correlation")


def _plain_gcn(**params: Any) -> BaseEstimator:
    return skconn.SignedGCNClassifier(linear_path=False, **params)


def _tbds_paper() -> BaseEstimator:
    graphs = skconn.SVARDagConnectivity(n_lags=3, structure="scan", solver="gradient", node_features="correlation")
    # The paper weighs its mu of 10 against one frame, and its scans have some hundred.
    return skconn.TaskAwareDagPipeline(graphs, _plain_gcn(), n_rounds=3, mu=1000, shaping="labels")


# Functions, so that torch and numba load only for a model that needs them.
_CLASSIFIERS: dict[str, Callable[[], list[BaseEstimator]]] = {
    "tangent": lambda: [baselines.GeometricTangent(), LogisticRegression(max_iter=1000)],
    "pearson-mlp": lambda: [_pearson(), baselines.EdgeMLPClassifier()],
    "bigru": lambda: [baselines.BiGRUClassifier()],
    "gnn-uniform": lambda: [skconn.FunctionalConnectivity("uniform"), _plain_gcn()],
    "gnn-pearson": lambda: [_pearson(), _plain_gcn()],
    "gnn-dag": lambda: [baselines.PCMCIConnectivity(), _plain_gcn()],
    "brainnetcnn": lambda: [_pearson(), baselines.BrainNetCNNClassifier()],
    "braingnn": lambda: [skconn.FunctionalConnectivity("partial correlation"), baselines.BrainGNNClassifier()],
    "san": lambda: [_pearson(), baselines.SANClassifier()],
    "braingb": lambda: [_pearson(), baselines.BrainGBClassifier()],
    "lds": lambda: [_pearson(), baselines.LDSClassifier()],
    "fbnetgen": lambda: [baselines.FBNetGenClassifier()],
    "kd-transformer": lambda: [baselines.KDTransformerClassifier()],
    "brainusl": lambda: [baselines.BrainUSLClassifier()],
    "bnt": lambda: [_pearson(), baselines.BNTClassifier()],
    "svar": lambda: [skconn.SVARDagConnectivity(), skconn.SignedGCNClassifier()],
    "feedback": lambda: [skconn.FeedbackConnectivity(), skconn.SignedGCNClassifier()],
    "tbds": lambda: [skconn.TaskAwareDagPipeline()],
    "affinity": lambda: [skconn.AffinityConnectivity(), skconn.SignedGCNClassifier()],
    "robust-tangent": lambda: [skconn.FunctionalConnectivity("robust tangent"), skconn.SignedGCNClassifier()],
    "tbds-paper": lambda: [_tbds_paper()],
    "affinity-paper": lambda: [
        skconn.AffinityConnectivity(architecture="paper"),
        _plain_gcn(compress_channels=True, n_layers=3),
    ],
    "covariates": lambda: [skconn.CovariateEncoder(), LogisticRegression(max_iter=1000)],
}

_REGRESSORS: dict[str, Callable[[], list[BaseEstimator]]] = {
    "tangent": lambda: [baselines.GeometricTangent(), baselines.RidgeRegressor()],
    "cpm": lambda: [skconn.FunctionalConnectivity(output="vector"), baselines.CPMRegressor()],
    "kernel-ridge": lambda: [skconn.FunctionalConnectivity(output="vector"), baselines.KernelRidgeRegressor()],
    "svar": lambda: [skconn.SVARDagConnectivity(), skconn.SignedGCNRegressor()],
    "feedback": lambda: [skconn.FeedbackConnectivity(), skconn.SignedGCNRegressor()],
    "tbds": lambda: [skconn.TaskAwareDagRegressor()],
    "affinity": lambda: [skconn.AffinityConnectivity(), skconn.SignedGCNRegressor()],
    "robust-tangent": lambda: [skconn.FunctionalConnectivity("robust tangent"), skconn.SignedGCNRegressor()],
    "covariates": lambda: [skconn.CovariateEncoder(), baselines.RidgeRegressor()],
}
# Vectors and the linear path take in every atlas, where a network would read the first alone.
_MANY_ATLASES = ("tbds", "svar", "feedback", "affinity", "robust-tangent", "tangent", "cpm", "kernel-ridge")
TASKS = {"classification": _CLASSIFIERS, "regression": _REGRESSORS}

_UNLISTED = ("covariates", "robust-tangent")
#: The classifiers of a full comparison. `make_model` also knows ``"covariates"`` and ``"robust-tangent"``.
MODEL_NAMES = tuple(name for name in _CLASSIFIERS if name not in _UNLISTED)
#: The same for ``task="regression"``.
REGRESSOR_NAMES = tuple(name for name in _REGRESSORS if name not in _UNLISTED)


def make_model(
    name: str,
    random_state: Any = None,
    device: str = "cpu",
    *,
    task: str = "classification",
    confounds: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    combat: bool = False,
    atlases: bool = False,
) -> BaseEstimator:
    """Return an unfitted classifier or regressor that takes scans.

    Parameters
    ----------
    name : str
        One of `MODEL_NAMES` or `REGRESSOR_NAMES`, or ``"covariates"``: a linear model of the scans' covariates alone,
        which shows how much site, motion or age give away. ``"robust-tangent"`` reads only the node features of
        "svar", so it also takes correlation matrices.
    random_state : int, RandomState instance or None, default=None
    device : str, default="cpu"
        Where the steps that use torch run.
    task : {"classification", "regression"}, default="classification"
    confounds, covariates : list of str, optional
        Names in ``Scan.covariates`` whose effects are removed, or which serve as predictors. A model that cannot use
        them is refused.
    combat : bool, default=False
        `ComBat` harmonises the graphs of the scans' sites.
    atlases : bool, default=False
        The model takes a mapping from atlas to scan for each person, through `AtlasUnion`.

    See Also
    --------
    run_benchmark : Cross-validate models by these names.

    Examples
    --------
    >>> from skconn.benchmark import make_model
    >>> list(make_model("tangent").named_steps)
    ['geometrictangent', 'logisticregression']
    """
    steps, settings = _steps(name, task), {"random_state": random_state, "device": device}
    for step in steps:
        step.set_params(**{key: settings[key] for key in step.get_params(deep=False) if key in settings})
    first, last = steps[0], steps[-1]
    wanted: dict[str, Any] = {
        key: names for key, names in {"confounds": confounds, "covariates": covariates}.items() if names
    }
    if name == "covariates":
        first.set_params(covariates=wanted.pop("covariates", None))
    if "confounds" in last.get_params():
        last.set_params(**wanted)
        wanted = {}
    if combat and name != "covariates":
        if not hasattr(first, "output"):
            raise ValueError(f"{name} cannot use ComBat. Name site as a confound, or choose svar or tangent.")
        steps[0] = skconn.ComBat(first)
    from_targets = task == "regression" and wanted.pop("confounds", None)
    if hasattr(first, "output") and wanted.pop("confounds", None):
        steps[0] = skconn.ConfoundRemover(steps[0], confounds)
    if atlases and name != "covariates":
        steps[0] = _over_atlases(steps[0], name)
    if name == "tangent" and wanted.pop("covariates", None):
        steps[0] = make_union(steps[0], skconn.CovariateEncoder(covariates))
    if wanted:
        raise ValueError(f"{name} cannot use {' or '.join(wanted)}. Leave them out, or choose tbds, svar or tangent.")
    if from_targets:
        return baselines.ResidualPipeline(make_pipeline(*steps).steps, confounds=confounds)
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def check_name(name: str) -> None:
    """Refuse a name that no task knows."""
    if name not in (known := _CLASSIFIERS | _REGRESSORS):
        raise ValueError(f"There is no model named {name!r}. Choose from: {', '.join(known)}.")


def check_takes_matrices(name: str, task: str) -> None:
    """Refuse a model that cannot start from correlation matrices."""
    starts = skconn.FunctionalConnectivity, baselines.GeometricTangent, skconn.CovariateEncoder
    if not isinstance(_steps(name, task)[0], starts):
        raise ValueError(f"{name!r} takes scans, and these are matrices. Choose robust-tangent or tangent.")


def _steps(name: str, task: str) -> list[BaseEstimator]:
    if task not in TASKS:
        raise ValueError(f"task must be one of {list(TASKS)}; got {task!r}.")
    check_name(name)
    if name in TASKS[task]:
        return TASKS[task][name]()
    if name in _CLASSIFIERS:
        raise ValueError(f"{name} predicts only classes. To regress a number, choose from: {', '.join(_REGRESSORS)}.")
    raise ValueError(f"{name} predicts only numbers. Pass task='regression', or choose a classifier.")


def _over_atlases(first: BaseEstimator, name: str) -> BaseEstimator:
    if name not in _MANY_ATLASES:
        raise ValueError(f"{name} takes one atlas. Choose from: {', '.join(_MANY_ATLASES)}.")
    if name == "tbds":
        graphs = skconn.SVARDagConnectivity(random_state=first.random_state)
        return first.set_params(connectivity=skconn.AtlasUnion(graphs))
    return skconn.AtlasUnion(first)
