"""How much each edge adds to a fitted model's scores, on a set of scans with known targets."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from skconn.connectivity.adjuster import ConnectivityAdjuster
from skconn.connectivity.union import AtlasUnion
from skconn.data.covariates import Encoding, as_names
from skconn.data.graph_checks import as_stack, check_graphs
from skconn.data.graphs import Graphs
from skconn.data.scans import in_atlas, region_labels
from skconn.data.targets import Targets
from skconn.inspection.design import carried_records
from skconn.inspection.edges import Contrasts, list_edges, name_edges, positions_of
from skconn.inspection.models import connectivity_index, transform_through
from skconn.inspection.regions import carried, describe_regions

_SCANS_A_BATCH = 8


class _Atlas(NamedTuple):
    name: str | None  # None for a model's only one
    transformer: Any
    regions: pd.DataFrame
    decided: np.ndarray | None

    def describe(self, edges: pd.DataFrame) -> pd.DataFrame:
        table = name_edges(edges, self.regions, self.decided)
        return table if self.name is None else table.assign(atlas=self.name)


def attribute_edges(steps: Sequence[Any], X: Any, targets: Targets, contrasts: Contrasts) -> pd.DataFrame:
    """Return a row an edge and contrast, with its ``importance`` and ``slope``."""
    *transformers, head = steps
    index = connectivity_index(transformers)
    scans = transform_through(transformers[: index or 0], X)
    inputs = transform_through(transformers[index or 0 :], scans)
    atlases = list(_atlases(head if index is None else steps[index], scans))
    weights = _regression_weights(targets, contrasts, as_names(getattr(head, "confounds", None)), inputs)
    columns = _outputs(head, targets, contrasts)
    if hasattr(head, "attribute"):
        graphs = check_graphs(inputs)
        parts = [_of_graphs(head, graphs, atlas, atlas is not atlases[0], columns, weights) for atlas in atlases]
        edges, values = pd.concat([part[0] for part in parts]), np.concatenate([part[1] for part in parts], axis=-1)
    elif hasattr(head, "coef_") and index is not None:
        vectors, coef = np.asarray(inputs), np.atleast_2d(head.coef_)
        coef = (np.vstack([-coef, coef]) if len(targets.classes) == 2 * len(coef) else coef)[columns]
        edges = _edges_of_vector(atlases, transformers[index + 1 :])
        values = np.stack([coef * (weights @ vectors), coef * vectors.std(axis=0)])
    else:
        raise TypeError(
            f"Cannot attribute the predictions of {type(head).__name__} to edges. End the pipeline in "
            "SignedGCNClassifier or SignedGCNRegressor, or in a linear model after a connectivity transformer with "
            'output="vector".'
        )
    return contrasts.tabulate(edges, importance=values[0], slope=values[1])


def _atlases(step: Any, X: Any, name: str | None = None) -> Iterator[_Atlas]:
    if isinstance(step, ConnectivityAdjuster):
        yield from _atlases(step.connectivity_, X, name)
    elif isinstance(step, AtlasUnion):
        for name, transformer in step.transformers_.items():
            yield from _atlases(transformer, in_atlas(X, name), name)
    elif hasattr(step, "n_features_in_"):
        records, labels = carried_records(X), region_labels(step)
        regions = describe_regions(records, len(labels), carried(records, "region_names") or labels)
        yield _Atlas(name, step, regions, X.decided if isinstance(X, Graphs) else getattr(step, "decided_", None))


def _outputs(head: Any, targets: Targets, contrasts: Contrasts) -> np.ndarray:
    """Return the model's output for each contrast: by name, where both the model and the targets have names."""
    if not targets.are_numbers:
        kind, fitted, wanted = "class", head.classes_.tolist(), contrasts.groups.tolist()
    elif getattr(head, "target_names_", None) is not None and contrasts.are_named:
        kind, fitted, wanted = "target", list(map(str, head.target_names_)), list(map(str, contrasts.groups))
    else:
        return contrasts.columns
    if unknown := [name for name in wanted if name not in fitted]:
        raise ValueError(f"The model was not fitted on the {kind} {unknown[0]!r}; it has {fitted}.")
    return np.array([fitted.index(name) for name in wanted])


def _regression_weights(targets: Targets, contrasts: Contrasts, confounds: list[str], inputs: Any) -> np.ndarray:
    """Return a row for each contrast, whose product with a column over scans is that column's slope on the target."""
    design = np.ones((len(targets.values), 1))
    if confounds:
        design = np.c_[design, Encoding.fit(inputs.scans, confounds).encode(inputs.scans, warn=False)]
    weights = np.zeros((len(contrasts.columns), len(design)))
    for row, values, group in zip(weights, targets.values.T[contrasts.columns], contrasts.groups.tolist(), strict=True):
        known = ~np.isnan(values)
        row[known] = values[known] - design[known] @ np.linalg.lstsq(design[known], values[known])[0]
        if row @ row <= 1e-16 * np.nansum(values**2):
            raise ValueError(
                f"A held-out fold does not vary in {group!r}{' beyond its confounds' * bool(confounds)}. "
                "Use fewer folds, or stratified ones."
            )
        row /= row @ row
    return weights


def _of_graphs(
    head: Any,
    graphs: Graphs,
    atlas: _Atlas,
    is_further: bool,
    columns: np.ndarray,
    weights: np.ndarray,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one atlas's edges, and their importances and slopes, of shape (2, n_contrasts, n_edges)."""
    blocks = {name: graphs.blocks[f"{atlas.name}: {name}" if is_further else name].filled() for name in graphs.channels}
    own = Graphs(blocks, graphs.scans, graphs.channels)
    edges, stack = list_edges(own, range(len(blocks)), all_loops=True), as_stack(own)
    mean, spread = stack.mean(axis=0), stack.std(axis=0)
    spread[np.ptp(stack, axis=0) == 0] = np.inf
    sums = np.zeros((2, len(columns), *stack.shape[1:]))
    for batch in gen_batches(len(stack), _SCANS_A_BATCH):
        some = graphs.select(np.arange(batch.start, batch.stop))
        attributions = (head.attribute(some, atlas.name) if is_further else head.attribute(some))[:, columns]
        sums[0] += np.einsum("kn,nk...->k...", weights[:, batch], attributions)
        sums[1] += np.einsum("n...,nk...->k...", (stack[batch] - mean) / spread, attributions) / len(stack)

    channels, sources, targets = positions_of(edges)
    mirrored = sums[..., channels, targets, sources] * (~edges["directed"].to_numpy() & (sources != targets))
    return atlas.describe(edges), sums[..., channels, sources, targets] + mirrored


def _edges_of_vector(atlases: list[_Atlas], later_steps: Sequence[Any]) -> pd.DataFrame:
    """Return the edges that reach the linear model, by following a name for each through scalers and selectors."""
    edges = pd.concat([atlas.describe(atlas.transformer.list_features()) for atlas in atlases])
    names = given = edges.reset_index().index.astype(str)
    for step in later_steps:
        if hasattr(step, "feature_names_in_"):  # It was fitted on a DataFrame, and accepts no other names.
            given = pd.Index(step.feature_names_in_) if names is given else given
            names = step.feature_names_in_
        names = step.get_feature_names_out(names)
    if (rows := given.get_indexer(names)).min() < 0:
        raise TypeError(
            f"The feature {names[rows.argmin()]!r} is not an edge. "
            "Between the connectivity and the linear model, only scale or select features."
        )
    return edges.iloc[rows]
