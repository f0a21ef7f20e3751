"""A permutation test of every edge."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, gen_batches

from skconn._utils.params import POSITIVE_COUNT, StrOptions, shared, validate_params
from skconn.data.covariates import as_categories, as_numbers, covariate_table, is_categorical, is_site
from skconn.data.graphs import as_stack
from skconn.data.scans import Scan, Scans, as_scans
from skconn.data.subjects import subjects_of
from skconn.inspection.design import Design, averager, carried_groups, make_design, sites_among
from skconn.inspection.edges import contrasted_classes, edge_table, list_edges, positions_of
from skconn.inspection.permutation import (
    EDGES_A_BATCH,
    Effects,
    Nuisance,
    measure_effects,
    permutation_p_values,
    unit_columns,
)

_ROUNDING = 2 * np.finfo(np.float32).eps


@validate_params(
    {
        "channels": ["array-like", None],
        "correction": [StrOptions({"max", "fdr"})],
        "n_permutations": POSITIVE_COUNT,
        **shared("random_state", "verbose"),
    },
    prefer_skip_nested_validation=True,
)
def compare_groups(
    graphs: ArrayLike,
    y: ArrayLike,
    *,
    scans: Scans | None = None,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    covariates: Any = None,
    region_names: Sequence[str] | None = None,
    channels: Sequence[int] | None = None,
    correction: str = "max",
    n_permutations: int = 5000,
    random_state: Any = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Test every edge for a difference between groups, corrected for the number of edges.

    A subject's scans are averaged, and labels are shuffled between the subjects of one site. If most subjects were
    scanned under several labels, the labels are shuffled within each subject instead.

    Parameters
    ----------
    graphs : array of shape (n_scans, n_regions, n_regions) or (n_scans, n_channels, n_regions, n_regions)
        A connectivity transformer's matrix or graph output. Task-aware graphs lean toward the predicted label, so
        pass `unshaped_graphs` in their place.
    y : array-like of shape (n_scans,)
        Labels. Of two, the second in sorted order is set against the first; of more, each against the rest.
    scans : list of scans, optional
        The scans behind the graphs. They supply the defaults of the next four parameters.
    groups : array-like of shape (n_scans,), optional
        Subjects. By default, those that the scans or the graphs carry.
    sites : array-like of shape (n_scans,), optional
        By default, the covariate called ``site``, ``site_id``, ``scanner`` or the like.
    covariates : DataFrame, dict or array with a row a scan, or list of str, optional
        What to adjust for; text is categorical. Names choose among the scans' covariates, which all count by default.
    region_names : sequence of str, optional
    channels : sequence of int, optional
        The channels of a 4-D stack to test. By default all but the last, which holds node features.
    correction : {"max", "fdr"}
        The maximum statistic controls the chance of any false alarm; ``"fdr"`` their expected share.
    n_permutations : int
    random_state : int, RandomState or None
    verbose : int

    Returns
    -------
    edges : DataFrame
        A row an edge, the most significant first. A symmetric channel lists each pair once.

        - ``source``, ``target``: names, or indices where regions have no names; the source drives the target.
        - ``channel``, ``group``: the channel, and the label that is set against the rest.
        - ``difference``, ``effect_size``: the group's adjusted mean less the rest's, and the same as Cohen's d.
        - ``statistic``: Welch's t, or with covariates its extension, the HC2 t.
        - ``p_value``, ``p_corrected``: two-sided. Both are 1 for an edge that never varies.
        - ``directed``, ``source_index``, ``target_index``: for the summaries and plots.

    Examples
    --------
    >>> graphs = np.random.default_rng(0).normal(size=(60, 8, 8))
    >>> graphs[30:, 2, 5] += 2
    >>> edges = compare_groups(graphs, ["control"] * 30 + ["patient"] * 30, random_state=0)
    >>> edges.query("p_corrected < 0.05")[["source", "target", "group"]]
       source  target    group
    0       2       5  patient
    """
    stack = as_stack(graphs)
    cohort = None if scans is None else as_scans(scans)
    table = _covariates(covariates, cohort, len(stack))
    if groups is None and cohort:
        groups = subjects_of(cohort)
    if sites is None and cohort:
        sites = sites_among(covariate_table(cohort))
    design = make_design(
        y,
        len(stack),
        carried_groups(graphs) if groups is None else groups,
        sites_among(table) if sites is None else sites,
    )
    regions = _regions(region_names, cohort, stack.shape[-1])
    edges = list_edges(stack, _channels(channels, stack.shape[1]))

    nuisance = Nuisance(design.blocks, averager(design.units) @ _encode(table))
    contrasted = contrasted_classes(len(design.classes))
    labels = _residual_labels(design, contrasted, nuisance, table)
    effects, residuals = _residual_edges(stack, edges, design, labels, nuisance)
    p_value, p_corrected = np.ones((2, len(contrasted), len(edges)))
    if (varies := residuals.any(axis=0)).any():
        orders = design.shuffles(n_permutations, check_random_state(random_state))
        p_value[:, varies], p_corrected[:, varies] = permutation_p_values(
            labels, residuals[:, varies], nuisance, orders, correction, verbose
        )
    result = edge_table(
        edges, regions, design.classes[contrasted], **effects._asdict(), p_value=p_value, p_corrected=p_corrected
    )
    return result.sort_values(["p_corrected", "statistic"], key=abs, ascending=[True, False], ignore_index=True)


def _residual_labels(design: Design, contrasted: np.ndarray, nuisance: Nuisance, table: pd.DataFrame) -> np.ndarray:
    labels = nuisance.remove(np.equal.outer(design.targets, contrasted).astype(float))
    if nuisance.n_free < 2 or np.linalg.norm(labels, axis=0).min() < 1e-6:
        raise ValueError(
            f"The sites and the covariates {list(table)} leave nothing of the labels to test. "
            "Leave out a covariate that gives the label away, or give more subjects."
        )
    return labels


def _residual_edges(
    stack: np.ndarray, edges: pd.DataFrame, design: Design, labels: np.ndarray, nuisance: Nuisance
) -> tuple[Effects, np.ndarray]:
    """Return the effects, and each edge's residuals at unit length, or zeros where only rounding is left."""
    effects = np.zeros((len(Effects._fields), labels.shape[1], len(edges)))
    residuals = np.zeros((len(labels), len(edges)), dtype=np.float32)
    unit_means = averager(design.units)
    for batch in gen_batches(len(edges), 8 * EDGES_A_BATCH):
        channels, sources, targets = positions_of(edges.iloc[batch])
        weights = unit_means @ stack[:, channels, sources, targets]
        left = nuisance.remove(weights)
        left[:, np.abs(left).max(axis=0) <= _ROUNDING * np.abs(weights).max(axis=0)] = 0
        effects[..., batch], residuals[:, batch] = measure_effects(labels, left, nuisance), unit_columns(left)
    return Effects(*effects), residuals


def _covariates(covariates: Any, scans: list[Scan] | None, n_scans: int) -> pd.DataFrame:
    if scans and len(scans) != n_scans:
        raise ValueError(f"Got {n_scans} graphs and {len(scans)} scans. Pass the scans behind the graphs.")
    are_names = isinstance(covariates, str | list | tuple) and len(covariates) != n_scans
    if scans and (covariates is None or are_names or isinstance(covariates, str)):
        return covariate_table(scans, covariates)
    if covariates is None:
        return pd.DataFrame(index=range(n_scans))
    table = pd.DataFrame([covariates] if isinstance(covariates, str) else covariates).reset_index(drop=True)
    if len(table) != n_scans:
        raise ValueError(
            f"Got {n_scans} graphs and {len(table)} rows of covariates. Give a row a scan, or names and scans."
        )
    return table


def _encode(table: pd.DataFrame) -> np.ndarray:
    columns = [np.empty((len(table), 0))]
    for name, values in table.items():
        if values.isna().any() and not is_site(name):
            raise ValueError(
                f"Scan {values.isna().argmax()} has no value for {name!r}. Leave that scan out, or that covariate."
            )
        columns.append(pd.get_dummies(as_categories(values)) if is_categorical(values) else as_numbers(values))
    return np.column_stack(columns).astype(float)


def _regions(names: Sequence[str] | None, scans: list[Scan] | None, n_regions: int) -> np.ndarray:
    if names is None:
        names = next((scan.region_names for scan in scans or () if scan.region_names), None)
    if names is not None and len(names) != n_regions:
        raise ValueError(f"Got {len(names)} region names for {n_regions} regions.")
    return np.arange(n_regions) if names is None else np.array(list(names))


def _channels(channels: Sequence[int] | None, n_channels: int) -> Sequence[int]:
    if channels is None:
        return range(max(n_channels - 1, 1))
    if not len(channels) or not set(channels) <= set(range(n_channels)):
        raise ValueError(f"channels must be among 0 to {n_channels - 1}; got {channels}.")
    return sorted(set(channels))
