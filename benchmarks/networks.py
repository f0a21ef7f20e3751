"""The graph networks without the linear path, and the task-aware loop where it acts: on them.

Usage: python benchmarks/networks.py COHORTS {alone,numbers,affinity,ablations}
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from cohorts import CLASSES, NUMBERS, centred_scores, five_folds, load_task, within_sites
from joblib import Parallel, delayed
from sklearn.base import clone

import skconn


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
    return CLASSES, skconn.AffinityConnectivity(random_state=0), models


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
    return CLASSES[-2:], None, models


def held_out(connectivity, models, scans, y, train, test):
    """Return the models' scores in one fold, from the same graphs where a `connectivity` is given."""
    warnings.simplefilter("ignore", skconn.DeadRegionWarning)
    old, new = ([scans[scan] for scan in part] for part in (train, test))
    if connectivity is not None:
        old, new = connectivity.fit_transform(old), connectivity.transform(new)
    return pd.DataFrame(
        {name: centred_scores(clone(one).fit(old, y[train]), new) for name, one in models.items()}, test
    )


def cross_validate(connectivity, models, scans, y, sites):
    folds = Parallel(-1)(delayed(held_out)(connectivity, models, scans, y, *fold) for fold in five_folds(y))
    return pd.concat(folds).sort_index().apply(within_sites, y=y, sites=sites)


def main():
    studies = {study.__name__: study for study in (alone, numbers, affinity, ablations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of cohorts")
    parser.add_argument("study", choices=studies)
    options = parser.parse_args()
    with TemporaryDirectory() as cache:
        tasks, connectivity, models = studies[options.study](cache)
        results = {
            " ".join(task): cross_validate(connectivity, models, *load_task(options.folder, *task)) for task in tasks
        }
    table = pd.DataFrame(results)
    print(table.assign(Mean=table.mean(axis=1)).to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
