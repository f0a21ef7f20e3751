"""The report's section on edges."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import skconn
from skconn.connectivity.confounds import ConfoundRemover
from skconn.data.covariates import covariate_table, is_site
from skconn.data.scans import Scan
from skconn.data.targets import Targets
from skconn.inspection import compare_groups
from skconn.inspection.edges import both_ways
from skconn.inspection.models import connectivity_index, fitted_steps, transform_through
from skconn.plotting import ConnectomeDisplay, MatrixDisplay
from skconn.report.figures import embed

ALPHA = 0.05
N_PERMUTATIONS = 5000
N_TOP = 20


def describe_edges(
    scans: Sequence[Scan], labels: Targets, model: Any, networks: ArrayLike | None, verbose: int
) -> dict[str, Any]:
    """Test label-free graphs of the scans whose covariates are complete; return the top edges and their figures."""
    covariates = covariate_table(scans)
    kept = np.flatnonzero(covariates.notna().all(axis=1)).tolist()
    try:
        connectivity, graphs = _label_free_graphs(model, scans)
        table = compare_groups(
            graphs[kept],
            labels.classes[labels.codes[kept]],
            scans=[scans[index] for index in kept],
            groups=labels.subjects[kept],
            n_permutations=N_PERMUTATIONS,
            random_state=0,
            verbose=verbose,
        )
    except ValueError as error:
        # A cohort that allows no valid test still deserves the rest of its report.
        return {"refusal": str(error), "n_incomplete": len(scans) - len(kept)}

    top = table[table["statistic"] != 0].head(N_TOP)
    shown = table[table["group"] == table["group"][0]]
    positions = next((scan.positions for scan in scans if scan.positions is not None), None)
    return {
        "connectivity": connectivity,
        "covariates": list(covariates),
        "n_incomplete": len(scans) - len(kept),
        "has_sites": any(map(is_site, covariates)),
        "within_subjects": pd.Series(labels.codes[kept]).groupby(labels.subjects[kept]).nunique().max() > 1,
        "alpha": ALPHA,
        "n_permutations": N_PERMUTATIONS,
        "n_tested": np.count_nonzero(table["statistic"]),
        "n_significant": np.count_nonzero(table["p_corrected"] <= ALPHA),
        "rows": top.to_dict("records"),
        "group": table["group"][0],
        "matrix": embed(partial(MatrixDisplay.from_edges, shown, networks=networks), 7.5, 6.3),
        "brain": positions is not None and embed(_on_brain(shown.head(N_TOP), positions, networks).plot, 8.5, 4.8),
    }


def _label_free_graphs(model: Any, scans: Sequence[Scan]) -> tuple[Any, np.ndarray]:
    """Return the model's transformer, or else the default one, with its matrices. The test adjusts for confounds."""
    steps = [] if model is None else fitted_steps(model)
    while (index := connectivity_index(steps)) is not None and isinstance(steps[index], ConfoundRemover):
        steps[index:] = fitted_steps(steps[index].connectivity_)
    if index is None:
        connectivity = skconn.SVARDagConnectivity(output="matrix", random_state=0)
        return connectivity, connectivity.fit_transform(scans)
    connectivity = copy(steps[index]).set_params(output="matrix")
    return connectivity, transform_through([*steps[:index], connectivity], scans)


def _on_brain(top: pd.DataFrame, positions: np.ndarray, networks: ArrayLike | None) -> ConnectomeDisplay:
    edges = both_ways(top)
    matrix = np.zeros((len(positions), len(positions)))
    matrix[edges["source_index"], edges["target_index"]] = edges["effect_size"]
    return ConnectomeDisplay(matrix, positions, networks=networks)
