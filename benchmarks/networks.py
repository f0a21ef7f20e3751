"""The graph networks without the linear path, and the task-aware loop where it acts: on them.

Usage: python benchmarks/networks.py COHORTS {alone,numbers,affinity,ablations} [--tasks cni_aal:sex ...]
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from cohorts import load_cohort
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

import skconn
from skconn.data.scans import DeadRegionWarning

CLASSES = ["nyu_cc200:diagnosis", "abide_ho:diagnosis", "abide_ho:sex", "cni_aal:diagnosis", "cni_aal:sex"]
NUMBERS = ["nyu_cc200:age", "abide_ho:age", "abide_ho:iq", "cni_aal:age", "cni_aal:iq"]


def loop(cache, **params):
    settings = {"classifier__linear_path": False, "n_rounds": 0, **params}
    return skconn.TaskAwareDagPipeline(memory=cache, random_state=0).set_params(**settings)


def alone(cache):
    models = {
        "Linear path": loop(cache, classifier__linear_path=True),
        "Network alone": loop(cache),
        "Network alone, `rewire=True`": loop(cache, rewire=True),
    }
    return CLASSES, None, models


def numbers(cache):
    models = {
        name: skconn.SignedGCNRegressor(linear_path=linear_path, random_state=0)
        for name, linear_path in [("Linear path", True), ("Network alone", False)]
    }
    return NUMBERS, skconn.SVARDagConnectivity(), models


def affinity(cache):
    models = {
        "Linear path": skconn.SignedGCNClassifier(random_state=0),
        "Three layers alone": skconn.SignedGCNClassifier(
            linear_path=False, compress_channels=True, n_layers=3, random_state=0
        ),
    }
    return CLASSES[:1], skconn.AffinityConnectivity(random_state=0), models


def ablations(cache):
    """Table II of TBDS, around the paper's way of shaping graphs."""
    paper = {"n_rounds": 1, "shaping": "labels", "mu": 1000}
    models = {
        "Without end-to-end training": loop(cache),
        "The paper's loop": loop(cache, **paper),
        "without cross-entropy": loop(cache, **paper, cross_entropy=False),
        "without the contrastive loss": loop(cache, **paper, contrastive=False),
        "without confidence weights": loop(cache, **paper, confidence_weighting=False),
        "without negative edges": loop(cache, **paper, classifier__negative_edges=False),
        "The default loop": loop(cache, n_rounds=1),
    }
    return CLASSES[-1:], None, models


def load(folder, task):
    cohort, target = task.split(":")
    scans, columns = load_cohort(folder, cohort)
    y = columns[target].astype(float) if task in NUMBERS else 1 - np.isin(columns[target], ["control", "M"])
    known = np.flatnonzero(~np.isnan(y))
    return [scans[scan] for scan in known], y[known], columns.get("site", np.zeros(len(y)))[known]


def within_sites(scores, y, sites):
    """Return Pearson's r or AUROC, in percent, among people of one site."""
    table = pd.DataFrame({"y": y, "score": scores}).groupby(sites)
    if y.dtype == float:
        return 100 * (table.obj - table.transform("mean")).corr().y.score
    mixed = [site for _, site in table if site.y.nunique() == 2]
    weights = [len(site) * site.y.var(ddof=0) for site in mixed]
    return 100 * np.average([roc_auc_score(site.y, site.score) for site in mixed], weights=weights)


def cross_validate(connectivity, models, scans, y, sites):
    """Score the models on the same five folds, and on the same graphs where a `connectivity` is given."""
    scores = pd.DataFrame(0.0, range(len(y)), list(models))
    for train, test in (KFold if y.dtype == float else StratifiedKFold)(5, shuffle=True, random_state=0).split(y, y):
        old, new = ([scans[scan] for scan in part] for part in (train, test))
        if connectivity is not None:
            old, new = connectivity.fit_transform(old), connectivity.transform(new)
        for name, model in models.items():
            fitted = clone(model).fit(old, y[train])
            fold = fitted.predict(new) if y.dtype == float else np.log(fitted.predict_proba(new)) @ [-1, 1]
            scores.loc[test, name] = fold - fold.mean()
    return scores.apply(within_sites, y=y, sites=sites)


def main():
    studies = {study.__name__: study for study in (alone, numbers, affinity, ablations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of cohorts")
    parser.add_argument("study", choices=studies)
    parser.add_argument("--tasks", nargs="+", choices=CLASSES + NUMBERS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DeadRegionWarning)
    with TemporaryDirectory() as cache:
        tasks, connectivity, models = studies[options.study](cache)
        results = {
            task.replace(":", " "): cross_validate(connectivity, models, *load(options.folder, task))
            for task in options.tasks or tasks
        }
    table = pd.DataFrame(results)
    print(table.assign(Mean=table.mean(axis=1)).to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
