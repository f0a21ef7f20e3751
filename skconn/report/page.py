"""Gather the sections and write the page."""

import platform
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

import skconn
from skconn.benchmark import acquisition
from skconn.benchmark.cohort import Cohort, by_atlas, check_cohort, infer_task
from skconn.benchmark.prose import describe
from skconn.data.acquisition import protocols
from skconn.data.covariates import CovariateWarning
from skconn.data.scans import DeadRegionWarning
from skconn.inspection.regions import check_networks
from skconn.io import atomic_write
from skconn.plotting.style import ALPHA
from skconn.report import cohort as tables
from skconn.report.edges import MAX_TARGETS, N_PERMUTATIONS, all_pairs, describe_edges, label_free_graphs
from skconn.report.scores import cross_validate, describe_scores

_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "torch", "numba")


def write_report(
    path: str | Path,
    scans: Any,
    labels: ArrayLike,
    *,
    results: pd.DataFrame | None = None,
    predictions: pd.DataFrame | None = None,
    model: Any = None,
    excluded: pd.DataFrame | None = None,
    positive: Any = None,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    networks: ArrayLike | None = None,
    overwrite: bool = False,
    verbose: int = 0,
) -> None:
    """Write one HTML file on a cohort, its data quality, scores, differences in the brain, and methods.

    The page has no scripts and loads nothing. It names the scans that were excluded or are copies. Its tests adjust
    for all covariates that the scans carry.

    Parameters
    ----------
    path : str or Path
    scans, labels
        As in `run_benchmark`.
    results, predictions : DataFrame, optional
        From `run_benchmark` or `score_models` on these scans. The reference is ``"tangent"``, or else the first.
    model : estimator, optional
        A fitted model, whose unshaped graphs are tested; otherwise those of the default `SVARDagConnectivity` are.
        Without `results`, clones of it are cross-validated beside the baseline, which takes five fits.
    excluded : DataFrame, optional
        From `exclude_scans`.
    positive : label, optional
        The group that is set against the rest. By default that of `results`, or else as in `run_benchmark`.
    groups, sites : array-like of shape (n_scans,), optional
        Subjects and sites. By default, those that the scans carry.
    networks : array-like of shape (n_regions,), optional
        Each region's network. By default, those that the scans carry.
    overwrite : bool
        Replace an existing file instead of raising `FileExistsError`.
    verbose : int
        Show progress bars.

    See Also
    --------
    skconn.inspection.name_regions : Names, positions and networks for the tables and the brain figure.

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
    if results is not None and "positive" in results:
        scored = next(iter(results["positive"].dropna()), None)
        if positive not in (None, scored):
            raise ValueError(f"positive is {positive!r}, but the results took {scored!r}. Pass the same to both.")
        positive = scored
    with atomic_write(path, overwrite) as draft, warnings.catch_warnings():
        for listed in DeadRegionWarning, CovariateWarning:
            warnings.simplefilter("ignore", listed)
        task = _task(labels, results, model)
        cohort = check_cohort(scans, labels, task, groups, sites)
        if networks is not None:
            networks = check_networks(networks, np.shape(next(iter(by_atlas(scans).values()))[0])[-1])
        if results is None and model is not None:
            results, predictions = cross_validate(model, cohort, task, positive, verbose)
        sections = _on_cohort(cohort, excluded) | {
            "scores": results is not None and describe_scores(results, predictions),
            "atlases": [_on_graphs(cohort, name, model, positive, networks, verbose) for name in by_atlas(scans)],
            "model": model is not None and describe(model),
            "choices": describe(getattr(model, "best_params_", {})),
            "alpha": ALPHA,
            "n_permutations": N_PERMUTATIONS,
            "max_targets": MAX_TARGETS,
            "versions": {"skconn": skconn.__version__, "Python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
        }
        environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
        draft.write_text(environment.get_template("report.html").render(sections), encoding="utf-8")


def _task(labels: ArrayLike, results: pd.DataFrame | None, model: Any) -> str:
    if results is None and model is None:
        return infer_task(labels)
    are_numbers = is_regressor(model) if results is None else "target" in results
    return "regression" if are_numbers else "classification"


def _on_cohort(cohort: Cohort, excluded: pd.DataFrame | None) -> dict[str, Any]:
    links = acquisition.score_acquisition(cohort)
    has_exclusions = excluded is not None and len(excluded) > 0
    return {
        "n_scans": len(cohort.records),
        "n_subjects": len(set(cohort.people)),
        "n_targets": len(cohort.target_names),
        "strata": ["site"] * (cohort.sites is not None) + ["TR"] * (len(set(protocols(cohort.records))) > 1),
        "cohort": tables.describe_groups(cohort),
        "sites": tables.count_by_site(cohort),
        "excluded": tables.list_exclusions(excluded, cohort) if has_exclusions else None,
        "dead": tables.list_dead_regions(cohort),
        "copies": tables.list_copies(cohort),
        "quality": tables.draw_quality(cohort),
        "checked": links["variable"].tolist(),
        "links": links[links["p_value"] <= acquisition.ALPHA].to_dict("records"),
    }


def _on_graphs(
    cohort: Cohort, atlas: Any, model: Any, positive: Any, networks: ArrayLike | None, verbose: int
) -> dict[str, Any]:
    X = by_atlas(cohort.X)[atlas]
    graphs, transformer, method = label_free_graphs(model, atlas, X)
    return {
        "name": atlas,
        "n_regions": graphs.shape[-1],
        "method": method,
        "follows_frames": graphs.follows_frames,
        "motion": tables.relate_to_motion(cohort, X, graphs, transformer),
        "tests": list(describe_edges(cohort, graphs, all_pairs(X, graphs), positive, networks, verbose)),
    }
