"""A quick instance of every public estimator that takes scans or graphs."""

import skconn
from skconn import baselines

QUICK_GCN = {"max_epochs": 2, "random_state": 0}
NETWORK_BASELINES = [
    getattr(baselines, name)(max_epochs=1, random_state=0) for name in baselines.__all__ if name.endswith("Classifier")
]
TRANSFORMERS = [
    skconn.FunctionalConnectivity("robust tangent"),
    skconn.SVARDagConnectivity(random_state=0),
    skconn.SVARDagConnectivity(structure="scan", output="vector", random_state=0),
    skconn.FeedbackConnectivity(random_state=0),
    skconn.AffinityConnectivity(n_channels=2, max_epochs=1, random_state=0),
    baselines.PCMCIConnectivity(),
    baselines.GeometricTangent(),
]
CLASSIFIERS = [
    skconn.SignedGCNClassifier(**QUICK_GCN),
    skconn.TaskAwareDagPipeline(classifier=skconn.SignedGCNClassifier(**QUICK_GCN)),
    *NETWORK_BASELINES,
]
# These take a table of edges, as scikit-learn's own do.
VECTOR_REGRESSORS = [baselines.CPMRegressor(), baselines.KernelRidgeRegressor(), baselines.RidgeRegressor()]
REGRESSORS = [
    skconn.SignedGCNRegressor(**QUICK_GCN),
    skconn.TaskAwareDagRegressor(regressor=skconn.SignedGCNRegressor(**QUICK_GCN)),
]
ESTIMATORS = TRANSFORMERS + CLASSIFIERS + REGRESSORS


def name_of(estimator):
    return type(estimator).__name__


def takes_graphs(estimator):
    return isinstance(estimator, skconn.SignedGCNClassifier | skconn.SignedGCNRegressor | baselines.base.GraphBaseline)


def input_for(estimator, scans):
    return skconn.FunctionalConnectivity().fit_transform(scans) if takes_graphs(estimator) else scans


def output_of(estimator, X):
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(estimator, name))
    return getattr(estimator, method)(X)
