"""The report's sections on the cohort and the quality of its data."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skconn.benchmark.cohort import Cohort, by_atlas
from skconn.benchmark.prose import format_numbers
from skconn.connectivity.confounds import ConfoundRemover
from skconn.data.acquisition import acquisition_table
from skconn.data.covariates import as_categories, covariate_table, is_categorical, is_motion, is_site
from skconn.data.graphs import Graphs
from skconn.data.scans import as_scans
from skconn.data.subjects import inner_folds
from skconn.data.targets import is_measurement
from skconn.inspection import qc_fc
from skconn.inspection.covariates import other_than
from skconn.plotting import MotionDisplay
from skconn.plotting.style import color, literal, open_frame
from skconn.report.figures import embed

_MAX_CATEGORIES = 25
_ALL = "All"


def groups_of(cohort: Cohort) -> pd.Series:
    """Return each scan's class as text. Numbers make one group."""
    targets = cohort.targets
    labels = [_ALL] * len(cohort.records) if targets.are_numbers else targets.classes[targets.codes]
    return pd.Series(pd.Categorical(labels)).cat.rename_categories(str)


def describe_groups(cohort: Cohort) -> pd.DataFrame:
    """Return counts, acquisition and covariates in rows, with a column for each group."""
    groups, scans = groups_of(cohort), _acquisition(cohort)
    rows = [
        ("Scans", *groups.groupby(groups).size()),
        ("Subjects", *pd.Series(cohort.people).groupby(groups).nunique()),
    ]
    for name, values in scans.items():
        rows += [(name, *values.groupby(groups).agg(_span))] if values.any() else []
    if (censored := scans["Censored frames, %"]).any():
        rows.append(("Censored frames, %, mean ± SD", *censored.groupby(groups).agg(_mean)))
    columns = dict(covariate_table(cohort.records)) | (dict(cohort.y) if cohort.target_names else {})
    for name, values in columns.items():
        rows += [] if is_site(name) else _describe_column(name, values, groups)
    return pd.DataFrame(rows, columns=["", *groups.cat.categories])


def count_by_site(cohort: Cohort) -> pd.DataFrame | None:
    """Return a row a site, with its scans in each group and its protocol."""
    if cohort.sites is None:
        return None
    protocol = _acquisition(cohort)[["Usable frames", "TR, seconds"]].dropna(axis=1, how="all")
    counts = pd.crosstab(cohort.sites, groups_of(cohort)).rename(columns=_counted)
    spans = {name: column.groupby(cohort.sites).agg(_span) for name, column in protocol.items()}
    return counts.assign(**spans).rename_axis("Site").reset_index()


def list_exclusions(excluded: Any, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Return how many scans of each group left by each rule, and each of them."""
    scans = excluded.assign(label=_ALL if cohort.target_names else excluded["label"].map(str))
    counts = pd.crosstab(scans["rule"], scans["label"]).loc[scans["rule"].unique()]
    scans["value"] = [
        "missing" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else value
        for value in scans["value"]
    ]
    counts = counts.rename(columns=_counted).rename_axis("Rule").reset_index()
    return {"counts": counts, "scans": scans.fillna("").rename(columns=str.title)}


def list_dead_regions(cohort: Cohort) -> pd.DataFrame:
    """Return a row for each region that is dead in some scan, with the number of those in each group."""
    counts = []
    for atlas, X in by_atlas(cohort.X).items():
        scans: Any = X.scans if isinstance(X, Graphs) else as_scans(X)
        live = X.live if isinstance(X, Graphs) else np.array([scan.live for scan in scans])
        names = [f"{atlas}: {name}" if atlas else name for name in scans[0].region_names or range(live.shape[1])]
        counts.append(pd.DataFrame(~live, columns=names).groupby(groups_of(cohort)).sum().T[~live.all(axis=0)])
    table = pd.concat(counts).rename_axis(index="Region", columns=None).rename(columns=_counted)
    return table.iloc[np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")].reset_index()


def list_copies(cohort: Cohort) -> pd.DataFrame:
    """Return a row for each scan that repeats an earlier one."""
    pairs = [(cohort.title(copy), cohort.title(first)) for copy, first in enumerate(cohort.originals) if copy != first]
    return pd.DataFrame(pairs, columns=["Scan", "Copy of"])


def draw_quality(cohort: Cohort) -> str | None:
    """Return a figure of usable frames, censoring and motion against the target, as far as they vary."""
    motion = {name: values for name, values in covariate_table(cohort.records).items() if is_motion(name)}
    scans = (
        _acquisition(cohort)
        .drop(columns="TR, seconds")
        .join(pd.DataFrame(motion).apply(pd.to_numeric, args=("coerce",)))
    )
    panels = [partial(_against_target, values, cohort) for _, values in scans.items() if values.nunique() > 1]
    return embed(panels[:4], 8.5, 2.9) if panels else None


def other_covariates(cohort: Cohort) -> list[str]:
    """Return the names of the covariates that are no target, whether by name or by their values."""
    table = other_than(cohort.targets, covariate_table(cohort.records))
    return [name for name in table if name not in cohort.target_names]


def relate_to_motion(cohort: Cohort, X: Any, graphs: Graphs, transformer: Any) -> dict[str, Any] | None:
    """Return QC-FC before and after the scans' covariates are removed, if they carry their motion.

    A regression leaves no correlation in the scans that it was fitted on, so a quarter of the subjects is held out.
    """
    covariates = covariate_table(cohort.records)
    if (motion := next(filter(is_motion, covariates), None)) is None:
        return None
    confounds = other_covariates(cohort)
    stages: dict[str, Any] = {"All subjects": graphs}
    try:
        if transformer is not None:
            strata = np.zeros(len(graphs)) if cohort.sites is None else cohort.sites
            train, test = inner_folds(strata, cohort.targets.subjects, 4, np.random.RandomState(0))[0]
            remover = ConfoundRemover(transformer, confounds).fit([X[scan] for scan in train])
            stages |= {
                "Held out, before": graphs[test],
                "Held out, after": remover.transform([X[scan] for scan in test]),
            }
        results = {stage: qc_fc(part, motion) for stage, part in stages.items()}
    except ValueError as error:
        return {"refusal": str(error)}
    rows = [
        (
            stage,
            f"{qc.median:.3f}",
            f"{qc.share_significant:.1%}",
            *format_numbers([qc.distance_dependence], "+.2f"),
        )
        for stage, qc in results.items()
    ]
    return {
        "motion": motion,
        "confounds": transformer is not None and confounds,
        "table": pd.DataFrame(rows, columns=["", "Median |r|", "Edges with p < 0.05", "Dependence on distance"]),
        "figure": embed([MotionDisplay(dict(list(results.items())[-2:])).plot], 8.5, 3.2),
    }


def _acquisition(cohort: Cohort) -> pd.DataFrame:
    usable, censored, tr = acquisition_table(cohort.records).to_numpy().T
    return pd.DataFrame({"Usable frames": usable, "Censored frames, %": 100 * censored, "TR, seconds": tr})


def _describe_column(name: Any, values: pd.Series, groups: pd.Series) -> list[tuple]:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    rows, masks = [], {}
    if is_categorical(values) or numbers.count() < values.count() or not is_measurement(numbers):
        categories = as_categories(values)
        commonest = sorted(categories.value_counts().index[:_MAX_CATEGORIES])
        masks = {f"{name}: {level}": categories == level for level in commonest}
        masks[f"{name}: others"] = values.notna() & ~categories.isin(commonest)
    else:
        rows.append((f"{name}, mean ± SD", *numbers.groupby(groups).agg(_mean)))
    masks[f"{name}: missing"] = values.isna()
    return rows + [(title, *mask.groupby(groups).sum()) for title, mask in masks.items() if mask.any()]


def _against_target(values: pd.Series, cohort: Cohort, ax: Axes) -> None:
    points: dict[str, Any] = {"s": 10, "alpha": 0.5, "linewidths": 0}
    if cohort.target_names:
        ax.scatter(cohort.targets.strata, values, color=color(0), **points)
        ax.set_xlabel(literal(cohort.target_names)[0])
    else:
        groups, jitter = groups_of(cohort), np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        for index, (_, part) in enumerate(values.groupby(groups)):
            ax.scatter(index + jitter[part.index], part, color=color(index), **points)
            ax.hlines(part.median(), index - 0.35, index + 0.35, color="black")
        names = literal(groups.cat.categories)
        ax.set_xticks(range(len(names)), names, rotation=90 * (len(names) > 3))
    ax.set_ylabel(literal([values.name])[0])
    open_frame(ax)


def _counted(group: str) -> str:
    return "Scans" if group == _ALL else f"{group}, scans"


def _mean(values: pd.Series) -> str:
    return f"{values.mean():.3g} ± {values.std():.2g}"


def _span(values: pd.Series) -> str:
    ends = dict.fromkeys(f"{end:.3g}" if end < 100 else f"{end:.0f}" for end in (values.min(), values.max()))
    return " to ".join(ends) if values.count() else "-"
