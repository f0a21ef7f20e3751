"""How much each edge adds to a fitted model's log-odds, on a set of labelled scans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from skconn.data.graphs import Graphs, as_stack
from skconn.inspection.edges import list_edges, positions_of
from skconn.inspection.models import connectivity_index, transform_through

_SCANS_A_BATCH = 8
_FEATURE_NAME = r"^(?P<source_index>\d+) (?P<link>--|->) (?P<target_index>\d+)\D*(?P<channel>\d+)?\D*$"


def attribute_edges(
    steps: Sequence[Any], scans: Any, y: np.ndarray, groups: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the edges, then their importances and slopes, each of shape (n_contrasts, n_edges)."""
    *transformers, classifier = steps
    contrasted = np.searchsorted(classifier.classes_, groups)
    members = np.equal.outer(classifier.classes_[contrasted], y)
    if not (members.any(axis=1) & ~members.all(axis=1)).all():
        raise ValueError(
            f"Each held-out fold needs all of {classifier.classes_.tolist()}; one has {np.unique(y).tolist()}. "
            "Use fewer folds, or stratified ones."
        )
    # A row of these weights gives a class's mean less the mean of the rest.
    contrasts = members / members.sum(axis=1, keepdims=True) - ~members / (~members).sum(axis=1, keepdims=True)
    inputs = transform_through(transformers, scans)
    if hasattr(classifier, "attribute"):
        return _of_network(classifier, as_stack(inputs), contrasted, contrasts)
    if hasattr(classifier, "coef_") and connectivity_index(transformers) is not None:
        vectors, coef = np.asarray(inputs), np.atleast_2d(classifier.coef_)
        coef = (np.vstack([-coef, coef]) if len(coef) == 1 else coef)[contrasted]
        return _edges_of_vector(transformers), coef * (contrasts @ vectors), coef * vectors.std(axis=0)
    raise TypeError(
        f"Cannot attribute the predictions of {type(classifier).__name__} to edges. End the pipeline in "
        'SignedGCNClassifier, or in a linear model after a connectivity transformer with output="vector".'
    )


def _of_network(
    classifier: Any, graphs: np.ndarray, contrasted: np.ndarray, contrasts: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    mean, spread = graphs.mean(axis=0), graphs.std(axis=0)
    spread[np.ptp(graphs, axis=0) == 0] = np.inf
    sums = np.zeros((2, len(contrasted), *graphs.shape[1:]))
    for batch in gen_batches(len(graphs), _SCANS_A_BATCH):
        attributions = classifier.attribute(graphs[batch])[:, contrasted]
        sums[0] += np.einsum("kn,nk...->k...", contrasts[:, batch], attributions)
        sums[1] += np.einsum("n...,nk...->k...", (graphs[batch] - mean) / spread, attributions) / len(graphs)

    edges = list_edges(Graphs.from_array(graphs), range(graphs.shape[1]))
    channels, sources, targets = positions_of(edges)
    mirrored = sums[..., channels, targets, sources] * ~edges["directed"].to_numpy()
    importances, slopes = sums[..., channels, sources, targets] + mirrored
    return edges, importances, slopes


def _edges_of_vector(transformers: Sequence[Any]) -> pd.DataFrame:
    """Follow the features' names through scalers and selectors, with numbers in place of the regions' names."""
    transformers = transformers[connectivity_index(transformers) :]
    names = np.arange(transformers[0].n_features_in_).astype(str)
    for step in transformers:
        names = step.get_feature_names_out(names)
    parts = pd.Series(names).str.extract(_FEATURE_NAME)
    if parts["link"].isna().any():
        raise TypeError(
            f"The feature {names[parts['link'].isna().argmax()]!r} is not an edge. "
            "Between the connectivity and the linear model, only scale or select features."
        )
    edges = parts[["channel", "source_index", "target_index"]].fillna("0").astype(int)
    edges.insert(1, "directed", parts["link"] == "->")
    ends = ["source_index", "target_index"]
    edges.loc[~edges["directed"], ends] = np.sort(edges.loc[~edges["directed"], ends], axis=1)
    return edges
