"""The report's sections on edges, regions and networks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

import skconn
from skconn.benchmark.cohort import Cohort
from skconn.benchmark.prose import describe
from skconn.data.covariates import is_site
from skconn.data.graphs import Graphs
from skconn.inspection import associate_edges, compare_groups, unshaped_graphs
from skconn.inspection.covariates import choose_covariates
from skconn.inspection.design import make_design
from skconn.inspection.models import connectivity_of, fitted_steps
from skconn.inspection.regions import carried
from skconn.plotting import ConnectomeDisplay, MatrixDisplay
from skconn.plotting.style import ALPHA
from skconn.report.figures import embed

N_PERMUTATIONS = 5000
MAX_TARGETS = 3
_N_EDGES, _N_OTHERS = 20, 5


def label_free_graphs(model: Any, atlas: Any, X: Any) -> tuple[Graphs, Any, str]:
    """Return matrices by the model's transformer or else the default one, a step that makes more, and its words."""
    if isinstance(X, Graphs):
        return X, None, "the graphs as supplied"
    if model is not None and atlas is not None:
        model = getattr(fitted_steps(model)[0], "transformers_", {}).get(atlas)
    if model is None or connectivity_of(model) is None:
        model = skconn.SVARDagConnectivity(random_state=0).fit(X)
    step = FunctionTransformer(partial(unshaped_graphs, model, output="matrix", remove_confounds=False))
    return step.transform(X), step, describe(connectivity_of(model))


def all_pairs(X: Any, graphs: Graphs) -> Graphs | None:
    """Return tangent matrices if the scans' graphs leave pairs of regions out, where no test could find an effect."""
    linked = np.any(graphs, axis=0) | np.eye(graphs.shape[-1], dtype=bool)
    if isinstance(X, Graphs) or (linked | linked.T).all():
        return None
    return skconn.FunctionalConnectivity("robust tangent", output="matrix").fit_transform(X)


def describe_edges(
    cohort: Cohort, graphs: Graphs, pairs: Graphs | None, positive: Any, networks: ArrayLike | None, verbose: int
) -> Iterator[dict[str, Any]]:
    """Yield the tables and figures of the classes' contrast, or of each of the first targets. Copies are left out."""
    kept = np.flatnonzero(cohort.originals == np.arange(len(graphs)))
    graphs, targets = graphs[kept], cohort.targets.subset(kept)
    options: dict[str, Any] = {
        "groups": targets.subjects,
        "networks": networks,
        "n_permutations": N_PERMUTATIONS,
        "verbose": verbose,
    }
    options |= {"sites": None if cohort.sites is None else cohort.sites[kept], "random_state": 0}
    effect = "r" if targets.are_numbers else "Cohen's d"
    for column, name in enumerate(cohort.target_names[:MAX_TARGETS] or [None]):
        own = targets._replace(values=targets.values[:, [column]]) if targets.are_numbers else targets
        covariates = choose_covariates(None, graphs.scans, own, take_all=True)
        if targets.are_numbers:
            test = partial(associate_edges, y=pd.Series(own.strata, name=name), covariates=covariates, **options)
        else:
            labels = _safe_indexing(cohort.y, kept)
            test = partial(compare_groups, y=labels, positive=positive, covariates=covariates, **options)
        try:
            section = _section(partial(test, graphs), carried(graphs.scans, "positions"), effect)
            if pairs is not None:
                section["pairs"] = _summary(test(pairs[kept]), _N_EDGES, effect)
            design = make_design(own, graphs.scans, options["sites"])
            section["is_paired"] = len(set(design.subjects)) < len(design.subjects)
        except ValueError as error:
            # A cohort that allows no valid test still deserves the rest of its report.
            section = {"refusal": str(error)}
        yield section | {"covariates": [name for name in covariates if not is_site(name)]}


def _section(test: Any, positions: np.ndarray | None, effect: str) -> dict[str, Any]:
    edges, sets = test(), test(correction="nbs")
    levels = {"edges": edges, "regions": test(level="regions")}
    if "source_network" in edges:
        levels["networks"] = test(level="networks")
    shown = edges[edges["group"] == edges["group"][0]]
    significant = shown[shown["p_corrected"] <= ALPHA]
    largest = sets[(sets["component"] == sets["component"][0]) & (sets["group"] == sets["group"][0])]
    section = {
        "contrast": "; ".join(edges["contrast"].unique()),
        "shown": shown["contrast"][0],
        "has_undecided": edges.get("undecided", pd.Series()).head(_N_EDGES).any(),
        "set": {"size": len(largest), "p": largest["p_corrected"][0]} if sets["component"][0] else None,
        "matrix": embed([partial(MatrixDisplay.from_edges, shown)], 8.5, 7.2),
    }
    for level, table in levels.items():
        section[level] = _summary(table, _N_EDGES if level == "edges" else _N_OTHERS, effect)
    if "networks" in levels:
        pairs = levels["networks"].query("group == @shown.group[0]")
        section["networks"]["figure"] = embed([partial(MatrixDisplay.from_edges, pairs)], 7, 5.4)
    if positions is not None and section["edges"]["n_tested"]:
        # A brain full of edges reads as a finding, so it shows those that are, where there are any.
        found = {"Significant edges": significant, "The significant set": largest[largest["p_corrected"] <= ALPHA]}
        drawn = {what: rows for what, rows in found.items() if len(rows)}
        draw = partial(ConnectomeDisplay.from_edges, positions=positions, alpha=1, n_edges=_N_EDGES)
        section["brains"] = {
            what + f", cut to the {_N_EDGES} strongest" * (len(rows) > _N_EDGES): embed(
                [partial(draw, rows)], 10.5, 5.4
            )
            for what, rows in (drawn or {"The top edges, of which none is significant": shown.head(_N_OTHERS)}).items()
        }
    return section


def _summary(table: pd.DataFrame, n_rows: int, effect: str) -> dict[str, Any]:
    tested = table[table["statistic"].abs() > 0]
    return {
        "n_tested": len(tested),
        "n_significant": np.count_nonzero(tested["p_corrected"] <= ALPHA),
        "table": _for_readers(tested.head(n_rows), effect),
    }


def _for_readers(rows: pd.DataFrame, effect: str) -> pd.DataFrame:
    if "region" in rows:
        names = {"Region": rows["region"], "Strength": rows["direction"]}
    else:
        links = np.select([~rows["directed"], rows.get("undecided", False) & rows["directed"]], ["—", "—?"], "→")
        names = {"Source": rows["source"], "": links, "Target": rows["target"]}
    numbers = {effect: ("effect_size", "+.2f"), "t": ("statistic", "+.2f"), "Corrected p": ("p_corrected", ".4f")}
    table = pd.DataFrame(names | {"Contrast": rows["contrast"]})
    return table.assign(**{title: [format(x, form) for x in rows[name]] for title, (name, form) in numbers.items()})
