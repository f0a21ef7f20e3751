"""Permutation tests of edges, pairs of networks and regions, against groups or against a number."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skconn._utils.params import POSITIVE_COUNT, Interval, StrOptions, shared, validate_params
from skconn.data.covariates import is_site
from skconn.data.graph_checks import check_graphs
from skconn.data.graphs import Graphs
from skconn.data.scans import AcquisitionWarning, Record, Scans, as_scans
from skconn.data.targets import Targets
from skconn.inspection.corrections import Correction, FalseDiscoveryRate, Maximum, NetworkBased
from skconn.inspection.covariates import acquisition_terms, choose_covariates, encode
from skconn.inspection.design import Design, check_targets, make_design
from skconn.inspection.edges import ENDS, Contrasts, check_channels, list_edges, name_edges, read_edges
from skconn.inspection.permutation import Nuisance, measure_effects, permutation_p_values, remove_nuisance
from skconn.inspection.pooling import pool_edges
from skconn.inspection.regions import describe_regions
from skconn.numerics.signals import live_regions

# With less than this share of the labels' variance left, a test that finds nothing says little.
_LITTLE_LEFT = 0.1

_validated = validate_params(
    {
        "level": [StrOptions({"edges", "networks", "regions"})],
        "channels": ["array-like", None],
        "correction": [StrOptions({"max", "fdr", "nbs"})],
        "threshold": [Interval(Real, 0, 1, closed="neither"), None],
        "n_permutations": POSITIVE_COUNT,
        **shared("random_state", "verbose"),
    },
    prefer_skip_nested_validation=True,
)


@_validated
def compare_groups(
    graphs: ArrayLike,
    y: ArrayLike,
    *,
    positive: Any = None,
    level: str = "edges",
    scans: Scans | None = None,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    covariates: Any = None,
    region_names: Sequence[str] | None = None,
    networks: ArrayLike | None = None,
    channels: Sequence[int] | None = None,
    correction: str = "max",
    threshold: float | None = None,
    n_permutations: int = 5000,
    random_state: Any = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Test every edge, pair of networks or region for a difference between groups, corrected for their number.

    A subject's scans are averaged, and labels are shuffled between the subjects of one site and TR. If most subjects
    were scanned under several labels, the labels are shuffled within each subject instead. A dead region's edges are
    missing, and are tested among the subjects who have them.

    Parameters
    ----------
    graphs : Graphs, or array of shape (n_scans, [n_channels,] n_regions, n_regions)
        A connectivity transformer's matrix or graph output, which carries its scans' subjects, sites, TRs, covariates
        and regions. Task-aware graphs lean toward the predicted label and are refused: see `unshaped_graphs`.
    y : array-like of shape (n_scans,)
        Labels.
    positive : label, optional
        The group that is set against the rest. Of two, by default the one that sorts last, unless that reads like
        "control"; of more, each in turn.
    level : {"edges", "networks", "regions"}
        What to test: each edge, the mean edge from each network to each other, or the sums of each region's outgoing
        and incoming edges.
    scans : list of scans, optional
        The scans behind the graphs, which a plain array needs in order to know them.
    groups, sites : array-like of shape (n_scans,), optional
        Subjects and sites, in place of those that the scans carry.
    covariates : list of str, or DataFrame, dict or array with a row a scan, optional
        What to adjust for; text is categorical. Names choose among the scans' covariates. The default is their head
        motion, or, given `scans`, all their covariates.
    region_names, networks : sequence of shape (n_regions,), optional
        In place of those that the scans carry.
    channels : sequence of int, optional
        The channels of a 4-D stack to test. By default all but the last, which holds node features.
    correction : {"max", "fdr", "nbs"}
        The maximum statistic controls the chance of any false alarm, and ``"fdr"`` their expected share. The
        network-based statistic controls the chance of any false set of connected edges.
    threshold : float, optional
        For ``"nbs"``, the two-sided p-value that lets an edge into a set. By default, chance gives every second region
        such an edge, or fewer where edges vary together, and it is at most 0.05.
    n_permutations : int
    random_state : int, RandomState or None
    verbose : int

    Returns
    -------
    table : DataFrame
        A row a test, the most significant first. A symmetric channel lists each pair once.

        - ``source``, ``target``: regions or networks, by name or else by index; the source drives the target.
          For ``level="regions"``, ``region`` and ``direction`` take their place.
        - ``channel``, ``group``, ``contrast``: ``group`` is set against the rest, as in ``"autism - control"``.
        - ``difference``, ``effect_size``: the group's adjusted mean less the rest's, and the same as Cohen's d.
        - ``statistic``: Welch's t, or with covariates its extension, the HC2 t.
        - ``p_value``, ``p_corrected``: two-sided. Both are 1, with effects of zero, for an edge that never varies, and
          with effects of NaN for one that dead regions leave nothing to test of.
        - ``n_subjects``: those who have the edge.
        - ``component``: for ``"nbs"``, the edge's set, from 1 by falling size, or 0. ``p_corrected`` is the set's.
        - ``undecided``: where the transformer judges its arrows, whether this one's direction is in doubt.
        - ``directed``, ``source_index``, ``target_index`` and the ends' networks: for the summaries and plots.

    See Also
    --------
    associate_edges : The same tests against a number.
    edge_importance : The edges that a model relies on.

    References
    ----------
    Winkler et al. (2014). Permutation inference for the general linear model. NeuroImage 92, 381-397.

    Zalesky, Fornito and Bullmore (2010). Network-based statistic: identifying differences in brain networks.
    NeuroImage 53, 1197-1207.

    Examples
    --------
    >>> graphs = np.random.default_rng(0).normal(size=(60, 8, 8))
    >>> graphs[30:, 2, 5] += 2
    >>> edges = compare_groups(graphs, ["control"] * 30 + ["autism"] * 30, random_state=0)
    >>> edges.query("p_corrected < 0.05")[["source", "target", "contrast"]]
       source  target          contrast
    0       2       5  autism - control
    """
    cohort = _Cohort(graphs, scans, channels, region_names, networks)
    targets = check_targets(y, cohort.records, groups, are_numbers=False, X=cohort.graphs)
    test = _Test(cohort, targets, Contrasts.of_classes(targets.classes, positive), sites, covariates)
    return test.run(level, correction, threshold, n_permutations, random_state, verbose)


@_validated
def associate_edges(
    graphs: ArrayLike,
    y: ArrayLike,
    *,
    level: str = "edges",
    scans: Scans | None = None,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    covariates: Any = None,
    region_names: Sequence[str] | None = None,
    networks: ArrayLike | None = None,
    channels: Sequence[int] | None = None,
    correction: str = "max",
    threshold: float | None = None,
    n_permutations: int = 5000,
    random_state: Any = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Test every edge, pair of networks or region for a linear association with a number, such as age or a score.

    A subject's scans and numbers are averaged, unless the number varies more within subjects than between them, as a
    dose may. Then it is shuffled within each subject.

    Parameters
    ----------
    graphs : Graphs, or array of shape (n_scans, [n_channels,] n_regions, n_regions)
    y : array-like of shape (n_scans,)
        Scans with NaN are left out. A Series gives its name to the contrast. A covariate that equals `y` is not
        adjusted for by default.
    level, scans, groups, sites, covariates, region_names, networks, channels, correction, threshold
        As in `compare_groups`.
    n_permutations, random_state, verbose
        Likewise.

    Returns
    -------
    table : DataFrame
        As from `compare_groups`, where ``group`` is the number's name, ``difference`` the change for each unit of it,
        and ``effect_size`` their partial correlation.

    See Also
    --------
    compare_groups : The same tests between groups.

    Examples
    --------
    >>> graphs, age = np.random.default_rng(0).normal(size=(60, 8, 8)), pd.Series(range(20, 80), name="age")
    >>> graphs[:, 2, 5] += 0.1 * age
    >>> associate_edges(graphs, age, random_state=0).query("p_corrected < 0.05")[["source", "target", "contrast"]]
       source  target  contrast
    0       2       5  with age
    """
    cohort = _Cohort(graphs, scans, channels, region_names, networks)
    targets = check_targets(y, cohort.records, groups, are_numbers=True, X=cohort.graphs)
    if targets.values.shape[1] > 1:
        raise ValueError(f"y has {targets.values.shape[1]} columns. Test one number at a time.")
    test = _Test(cohort, targets, Contrasts.of_numbers(y), sites, covariates)
    return test.run(level, correction, threshold, n_permutations, random_state, verbose)


class _Cohort:
    """Graphs as columns of edge weights, with what is known of their scans and regions."""

    def __init__(
        self,
        X: ArrayLike,
        scans: Scans | None,
        channels: Sequence[int] | None,
        region_names: Sequence[str] | None,
        networks: ArrayLike | None,
    ) -> None:
        self.graphs = graphs = check_graphs(X)
        if graphs.shaped:
            raise ValueError(
                "These graphs were shaped toward their predicted labels, so a test of them would be circular. "
                "Test skconn.inspection.unshaped_graphs(model, scans) in their place."
            )
        self.records: list[Record] = graphs.scans
        self.has_scans, self.follows_frames, self.live = scans is not None, graphs.follows_frames, graphs.live
        if scans is not None:
            given = as_scans(scans)
            if len(given) != len(graphs):
                raise ValueError(f"Got {len(graphs)} graphs and {len(given)} scans. Pass the scans behind the graphs.")
            self.records = [scan.record for scan in given]
            if not isinstance(X, Graphs):
                self.follows_frames = True  # Nothing says what made a plain array, and shrinkage follows frames.
                if all(scan.shape[1] == graphs.shape[-1] for scan in given):
                    self.live = np.array([live_regions(scan.signals) for scan in given])
        self.regions = describe_regions(self.records, graphs.shape[-1], region_names, networks)
        self.edges = list_edges(graphs, check_channels(channels, graphs))
        self.varies, self.weights = read_edges(graphs, self.edges, self.live)


class _Test:
    """A regression of a cohort's edges on labels, beside the nuisance terms."""

    def __init__(
        self, cohort: _Cohort, targets: Targets, contrasts: Contrasts, sites: ArrayLike | None, covariates: Any
    ) -> None:
        self.cohort, self.contrasts, self.are_numbers = cohort, contrasts, targets.are_numbers
        table = choose_covariates(covariates, cohort.records, targets, take_all=cohort.has_scans)
        if cohort.follows_frames:
            table = pd.concat([table, acquisition_terms(cohort.records, cohort.live, cohort.regions["name"])], axis=1)
        self.design: Design = make_design(targets, cohort.records, sites, table)
        self.labels = self.design.average(targets.values[:, contrasts.columns])
        self.nuisance = Nuisance(self.design.blocks, self.design.average(encode(table, self.design.scans)))
        self._check_what_is_left([name for name in table if not is_site(name)])

    def run(
        self, level: str, method: str, threshold: float | None, n_permutations: int, random_state: Any, verbose: int
    ) -> pd.DataFrame:
        if method == "nbs" and level != "edges":
            raise ValueError(f'correction="nbs" connects edges, so it needs level="edges"; got {level!r}.')
        rows, varies, residuals = self._residuals(level)
        effects = measure_effects(self.labels, residuals, self.nuisance, self.design)
        is_tested = (np.abs(residuals) > 0).any(axis=0) & ~np.isnan(effects.t).all(axis=0)
        tested = np.flatnonzero(varies)[is_tested]

        shape = self.labels.shape[1], len(rows)
        columns = {name: np.zeros(shape) for name in ("difference", "effect_size", "statistic")}
        measured = effects.slope, effects.correlation if self.are_numbers else effects.cohens_d, effects.t
        for column, values in zip(columns.values(), measured, strict=True):
            column[:, varies] = values
        columns |= {"p_value": np.ones(shape), "p_corrected": np.ones(shape)}
        columns["n_subjects"] = np.full(shape, len(np.unique(self.design.subjects)))
        columns["n_subjects"][:, varies] = effects.n_subjects
        if method == "nbs":
            columns["component"] = np.zeros(shape, int)
        if len(tested):
            observed = np.nan_to_num(effects.squared_score[:, is_tested], nan=-1)
            correction: Correction
            if method == "nbs":
                correction = NetworkBased(observed, n_permutations, rows[ENDS].to_numpy()[tested], threshold)
            else:
                correction = (Maximum if method == "max" else FalseDiscoveryRate)(observed, n_permutations)
            orders = self.design.shuffles(n_permutations, check_random_state(random_state))
            columns["p_value"][:, tested], columns["p_corrected"][:, tested] = permutation_p_values(
                self.labels, residuals[:, is_tested], self.nuisance, orders, correction, verbose
            )
            if isinstance(correction, NetworkBased):
                columns["component"][:, tested] = correction.components
        table = self.contrasts.tabulate(rows, **columns)
        return table.sort_values(["p_corrected", "statistic"], key=abs, ascending=[True, False], ignore_index=True)

    def _residuals(self, level: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return a row for each thing to test, the mask of those that vary, and their residuals by unit."""
        cohort = self.cohort
        residuals = self.design.average(cohort.weights)
        remove_nuisance(residuals, self.nuisance)
        if level == "edges":
            return name_edges(cohort.edges, cohort.regions, cohort.graphs.decided), cohort.varies, residuals
        rows, pooled = pool_edges(level, cohort.edges[cohort.varies], residuals, cohort.regions)
        remove_nuisance(pooled, self.nuisance)
        return rows, np.ones(len(rows), bool), pooled

    def _check_what_is_left(self, covariates: list) -> None:
        share = (self.nuisance.remove(self.labels).var(axis=0) / self.labels.var(axis=0)).min()
        terms = "The sites and TRs" + (f", and the covariates {covariates}," if covariates else "")
        mend = "Leave out a covariate that gives the label away, or give more subjects."
        if self.cohort.follows_frames:
            mend += (
                " These graphs shift with their scans' usable frames and dead regions: make those alike in all scans, "
                "or use the default SVARDagConnectivity or FunctionalConnectivity."
            )
        if self.nuisance.n_free < 2 or share < 1e-10 or (self.cohort.follows_frames and self._lengths_separate()):
            raise ValueError(f"{terms} leave nothing of y to test. {mend}")
        if share < _LITTLE_LEFT:
            message = f"{terms} leave only {share:.1%} of y's variance, so the test can find little. {mend}"
            warnings.warn(message, AcquisitionWarning, stacklevel=5)

    def _lengths_separate(self) -> bool:
        """Tell whether all of a group's scans are shorter, or longer, than all others, so that any fit extrapolates."""
        lengths = self.design.average(np.array([[record.n_frames] for record in self.cohort.records], float))[:, 0]
        groups = [] if self.are_numbers else [(lengths[inside], lengths[~inside]) for inside in self.labels.T > 0.5]
        return any(own.max() < others.min() or own.min() > others.max() for own, others in groups)
