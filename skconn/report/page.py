"""Gather the sections and write the page."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from numpy.typing import ArrayLike

from skconn.benchmark import MODEL_NAMES, make_model
from skconn.data.checks import check_scans
from skconn.data.scans import DeadRegionWarning, Scans
from skconn.data.subjects import subjects_of
from skconn.data.targets import check_labels
from skconn.inspection.regions import check_networks
from skconn.io import atomic_write
from skconn.plotting.history import HistoryDisplay, last_history
from skconn.report.cohort import describe_groups, inspect_scans
from skconn.report.edges import describe_edges
from skconn.report.figures import embed
from skconn.report.methods import describe_model, spell_out, versions
from skconn.report.scores import cross_validate, describe_scores


def write_report(
    path: str | Path,
    scans: Scans,
    labels: ArrayLike,
    *,
    results: pd.DataFrame | None = None,
    model: Any = None,
    groups: ArrayLike | None = None,
    networks: ArrayLike | None = None,
    overwrite: bool = False,
    verbose: int = 0,
) -> None:
    """Write one HTML file on a cohort, its data quality, scores, top edges and methods.

    The page has no scripts and loads nothing. It names the subjects whose scans have faults.

    Parameters
    ----------
    path : str or Path
    scans : list of scans
    labels : array-like of shape (n_scans,)
    results : DataFrame, optional
        From `run_benchmark` on these scans. Include ``"tangent"`` there to see gains over the baseline.
    model : estimator, optional
        A fitted model, whose unshaped graphs are tested; otherwise those of the default `SVARDagConnectivity` are.
        Without `results`, clones of it are cross-validated beside the baseline, which takes five fits.
    groups : array-like of shape (n_scans,), optional
        Subjects. By default, those that the scans name.
    networks : array-like of shape (n_regions,), optional
        Each region's network, to order and colour the figures.
    overwrite : bool
        Replace an existing file instead of raising `FileExistsError`.
    verbose : int
        Show progress bars.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skconn.benchmark import run_benchmark
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=6, random_state=0)
    >>> results = run_benchmark(cohort.scans, cohort.labels, ["tangent", "covariates"], verbose=0)
    >>> with TemporaryDirectory() as folder:
    ...     write_report(f"{folder}/report.html", cohort.scans, cohort.labels, results=results)
    """
    with atomic_write(path, overwrite) as draft, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeadRegionWarning)  # The page lists them.
        sections = _sections(scans, labels, results, model, groups, networks, verbose)
        environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
        draft.write_text(environment.get_template("report.html").render(sections), encoding="utf-8")


def _sections(
    X: Scans,
    y: ArrayLike,
    results: pd.DataFrame | None,
    model: Any,
    groups: ArrayLike | None,
    networks: ArrayLike | None,
    verbose: int,
) -> dict[str, Any]:
    scans = check_scans(X)
    n_regions = scans[0].shape[1]
    networks = None if networks is None else check_networks(networks, n_regions)
    labels = check_labels(y, len(scans), groups=subjects_of(scans) if groups is None else groups)
    history = [] if model is None else last_history(model)
    quality = inspect_scans(scans, labels.classes[labels.codes])
    originals = np.flatnonzero(~quality["is_copy"])
    distinct = [scans[index] for index in originals], labels.subset(originals)

    scored_here = results is None and model is not None
    if scored_here:
        results = cross_validate(model, *distinct, verbose)
    edges = describe_edges(*distinct, model, networks, verbose)
    names = [] if results is None else results["model"].unique()
    return {
        "n_scans": len(scans),
        "n_subjects": labels.subjects.max() + 1,
        "n_regions": n_regions,
        "cohort": describe_groups(scans, labels),
        "quality": quality,
        "scores": results is not None and describe_scores(results),
        "scored_here": scored_here,
        "history": history and embed(HistoryDisplay(history).plot, 7.5, 3),
        "edges": edges,
        "model": model is not None and describe_model(model),
        "named_models": {name: spell_out(make_model(name)) for name in names if name in (*MODEL_NAMES, "covariates")},
        "connectivity": spell_out(edges.get("connectivity")),
        "versions": versions(),
    }
