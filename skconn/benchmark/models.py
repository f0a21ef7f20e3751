"""Every model of the benchmark by name, ready to take scans."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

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
_STEPS: dict[str, Callable[[], list[BaseEstimator]]] = {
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
    "tbds": lambda: [skconn.TaskAwareDagPipeline()],
    "affinity": lambda: [skconn.AffinityConnectivity(), skconn.SignedGCNClassifier()],
    "tbds-paper": lambda: [_tbds_paper()],
    "affinity-paper": lambda: [
        skconn.AffinityConnectivity(architecture="paper"),
        _plain_gcn(compress_channels=True, n_layers=3),
    ],
    "covariates": lambda: [skconn.CovariateEncoder(), LogisticRegression(max_iter=1000)],
}

#: The twenty models that read the signals. `make_model` also knows ``"covariates"``, which ignores them.
MODEL_NAMES = tuple(name for name in _STEPS if name != "covariates")


def make_model(name: str, random_state: Any = None, device: str = "cpu") -> BaseEstimator:
    """Return an unfitted classifier that takes scans.

    Parameters
    ----------
    name : str
        One of `MODEL_NAMES`, or ``"covariates"``: logistic regression on the scans' covariates alone, which shows
        how much site, motion or age give away.
    random_state : int, RandomState instance or None, default=None
    device : str, default="cpu"
        Where the steps that use torch run.

    Examples
    --------
    >>> from skconn.benchmark import make_model
    >>> list(make_model("tangent").named_steps)
    ['geometrictangent', 'logisticregression']
    """
    if name not in _STEPS:
        raise ValueError(f"There is no model named {name!r}. Choose from: {', '.join(_STEPS)}.")
    steps = _STEPS[name]()
    settings = {"random_state": random_state, "device": device}
    for step in steps:
        step.set_params(**{key: settings[key] for key in step.get_params(deep=False) if key in settings})
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]
