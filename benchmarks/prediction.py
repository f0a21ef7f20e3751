"""Scores within sites on the real cohorts, and times, beside nilearn's tangent with a linear model.

Usage: python benchmarks/prediction.py COHORTS {classes,numbers,designs,speed} [--models tbds svar] [--seeds 0 1]
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import CLASSES, NUMBERS, centred_scores, five_folds, load_task, within_sites
from joblib import Parallel, delayed
from nilearn.connectome import ConnectivityMeasure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from skconn import AtlasUnion, Scan, SVARDagConnectivity
from skconn.benchmark import make_model

TASKS = {"classes": CLASSES, "numbers": NUMBERS}
TARGETS = ["diagnosis", "sex", "age", "iq"]


def build(name, y):
    if name != "nilearn":
        return make_model(name, 0, task="classification" if y.dtype == bool else "regression")
    linear = LogisticRegression(max_iter=1000) if y.dtype == bool else RidgeCV(np.logspace(-1, 5, 19))
    return make_pipeline(ConnectivityMeasure(kind="tangent", vectorize=True), linear)


def held_out(model, X, y, train, test):
    warnings.simplefilter("ignore")
    return pd.Series(centred_scores(clone(model).fit([X[i] for i in train], y[train]), [X[i] for i in test]), test)


def score(model, X, y, sites, seeds):
    """Return the score within sites, as the mean over five-fold splits."""
    splits = (Parallel(-1)(delayed(held_out)(model, X, y, *fold) for fold in five_folds(y, seed)) for seed in seeds)
    return np.mean([within_sites(pd.concat(folds).sort_index(), y, sites) for folds in splits])


def tasks(options):
    """Each model on each task, with a fold a core."""
    table, seconds = {}, pd.Series(0.0, options.models)
    for name, task in product(options.models, TASKS[options.study]):
        X, y, sites = load_task(options.folder, *task)
        start = time.perf_counter()
        table.setdefault(name, {})[" ".join(task)] = score(build(name, y), X, y, sites, options.seeds)
        seconds[name] += time.perf_counter() - start
    table = pd.DataFrame(table)
    table.loc["Mean"], table.loc["Seconds"] = table.mean(), seconds
    return table


def designs(options):
    """Two atlases together, and site as a confound."""
    table = {}
    for target in TARGETS:
        (aal, y, sites), ho = (
            load_task(options.folder, "cni_aal", target),
            load_task(options.folder, "cni_ho", target)[0],
        )
        both = [{"aal": first, "ho": second} for first, second in zip(aal, ho, strict=True)]
        union = build("tbds", y).set_params(connectivity=AtlasUnion(SVARDagConnectivity()))
        runs = {
            "CNI, AAL": (build("tbds", y), aal, y, sites),
            "CNI, Harvard-Oxford": (build("tbds", y), ho, y, sites),
            "CNI, both": (union, both, y, sites),
        }
        signals, y, sites = load_task(options.folder, "abide_ho", target)
        scans = [Scan(scan, covariates={"site": site}) for scan, site in zip(signals, sites, strict=True)]
        runs["ABIDE"] = build("tbds", y), scans, y, sites
        runs["ABIDE, site as a confound"] = build("tbds", y).set_params(confounds="site"), scans, y, sites
        table[target] = {name: score(*run, options.seeds) for name, run in runs.items()}
    return pd.DataFrame(table).assign(Mean=lambda frame: frame.mean(axis=1))


def speed(options):
    """Milliseconds on one thread, as the best of three."""

    def best(function, *args):
        times = []
        for _ in range(3):
            start = time.perf_counter()
            function(*args)
            times.append(1000 * (time.perf_counter() - start))
        return min(times)

    table = {}
    for cohort in ("cni_aal", "nyu_cc200"):
        X, y, _ = load_task(options.folder, cohort, "diagnosis")
        many = np.where(np.random.default_rng(0).random((len(y), 50)) < 0.1, np.nan, y[:, None] + np.arange(50))
        many += np.random.default_rng(1).normal(size=many.shape) * np.geomspace(0.1, 10, 50)
        row = table[cohort] = {}
        with threadpool_limits(1):
            for name in ("nilearn", "tbds"):
                model = build(name, y).fit(X[50:110], y[50:110])
                sizes = (2, 50) if name == "nilearn" else (1, 2, 50)  # nilearn's tangent refuses a single scan
                row |= {f"{name}, predict {n}": best(model.predict_proba, X[:n]) for n in sizes}
            row |= {f"tbds, fit {k} targets": best(build("tbds", many).fit, X, many[:, :k]) for k in (1, 50)}
    return pd.DataFrame(table)


if __name__ == "__main__":
    studies = {"classes": tasks, "numbers": tasks, "designs": designs, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of cohorts")
    parser.add_argument("study", choices=studies)
    parser.add_argument("--models", nargs="+", default=["nilearn", "svar", "feedback", "tbds", "affinity"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(studies[options.study](options).to_markdown(floatfmt=".1f"))
