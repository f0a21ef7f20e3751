"""Models of format version 1, brought up to date so that they predict as they did."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skconn.prediction.predictor import Predictor


def upgrade(estimator: Any) -> None:
    """Give one of our estimators, whose parts are up to date already, today's fitted state."""
    state = vars(estimator)
    if any(name.endswith("_") for name in state):
        state |= {"atlas_": None, "trs_": np.empty(0), "saw_matrices_": False}
        _UPGRADES.get(type(estimator).__name__, lambda _: None)(estimator)


def _graph_classifier(estimator: Any) -> None:
    """One dict held the linear path and three networks, and a dead region's entries counted as zeros."""
    weights = vars(estimator).pop("weights_")
    n_classes, n_channels, n_regions, _ = weights["coef"].shape
    channels = [f"channel {channel}" for channel in range(n_channels)]
    networks: dict[str, dict] = {}
    for key, array in weights.items():
        if key.startswith("networks.") and not key.endswith("mean_graph"):
            _, index, name = key.split(".", 2)
            networks.setdefault(index, {})[name.removeprefix("gcn.")] = array
    ensemble = {
        "kind": "narrow",
        "architecture": estimator.architecture("narrow", n_regions, n_channels, n_classes),
        "inputs": channels,
        "networks": list(networks.values()),
        "weights": np.full(n_classes, vars(estimator).pop("network_weight_")),
    }
    estimator.predictor_ = Predictor(
        channels,
        dict(zip(channels, weights["coef"].swapaxes(0, 1), strict=True)),
        dict(zip(channels, weights["mean_graph"], strict=True)),
        weights["intercept"],
        ensembles=[ensemble] if networks else [],
        imputes=False,
    )


def _loop(estimator: Any) -> None:
    state = vars(estimator)
    prototypes = state.pop("prototypes_")
    for ensemble in estimator.classifier_.predictor_.ensembles:
        ensemble["prototypes"] = prototypes
    estimator.refines_ = True
    for name in ("classes_", "n_features_in_", "feature_names_in_"):  # now read from the parts
        state.pop(name, None)


_UPGRADES: dict[str, Callable[[Any], None]] = {
    "SignedGCNClassifier": _graph_classifier,
    "TaskAwareDagPipeline": _loop,
    "SVARDagConnectivity": lambda estimator: vars(estimator).update(weight_state_={}, decided_=None, neighbours_=None),
    "AffinityConnectivity": lambda estimator: vars(estimator).update(
        length_bias_=None, bridges_gaps_=False, patchy_=np.zeros(1, bool)
    ),
    "KDTransformerClassifier": lambda estimator: vars(estimator).update(readout="mean"),
    "ConfoundRemover": lambda estimator: vars(estimator).update(view_coefs_={}),
}
