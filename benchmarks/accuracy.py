"""Our models' accuracy on the real cohorts, beside tangent connectivity with logistic regression.

Usage: python benchmarks/accuracy.py COHORTS {headline,seeds,sites,labels}
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import TASKS, load_cohort, load_task
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from skconn.benchmark import compare_models, make_model, run_benchmark
from skconn.data.scans import DeadRegionWarning

OURS = ["svar", "tbds", "affinity"]
FOLD = ["model", "train_share", "repeat", "fold"]


def headline(options):
    """Five folds from seed 0, a fold a core, with time beside nilearn's own."""
    from nilearn.connectome import ConnectivityMeasure

    nilearn = make_pipeline(ConnectivityMeasure(kind="tangent", vectorize=True), LogisticRegression(max_iter=1000))
    models = {"nilearn": nilearn} | {name: make_model(name, 0, options.device) for name in options.models}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    metrics = ["roc_auc", "accuracy", "neg_log_loss"]
    rows = []
    for task in TASKS:
        scans, labels = load_task(options.folder, *task)
        for name, model in models.items():
            start = time.perf_counter()
            scores = cross_validate(model, scans, labels, cv=folds, scoring=metrics, n_jobs=options.n_jobs)
            means = {metric: scores[f"test_{metric}"].mean() for metric in metrics}
            rows.append({"task": " ".join(task), "model": name, "seconds": time.perf_counter() - start, **means})
    results = pd.DataFrame(rows)
    by_model = results.groupby("model")
    table = 100 * results.pivot(index="task", columns="model", values="roc_auc")
    table.loc["Mean AUROC"] = 100 * by_model["roc_auc"].mean()
    table.loc["Mean accuracy"] = 100 * by_model["accuracy"].mean()
    table.loc["Mean log loss"] = -by_model["neg_log_loss"].mean()
    table.loc["Seconds"] = by_model["seconds"].sum()
    print(table[list(models)].to_markdown(floatfmt=".3g"))


def seeds(options):
    """Repeated folds from another seed."""
    results = run(options, TASKS, ["tangent", *options.models], n_repeats=options.repeats)
    report(results, "tangent")
    report(results[results["model"].isin(["svar", "tbds"])], "svar")


def sites(options):
    """Each site of abide_ho left out in turn."""
    site = load_cohort(options.folder, "abide_ho")[1]["site"]
    report(run(options, [("abide_ho", "diagnosis")], ["tangent", *options.models], leave_out=site), "tangent")


def labels(options):
    """A tenth and a fifth of the training scans."""
    results = run(options, TASKS, ["tangent", "svar", "tbds"], n_repeats=options.repeats, train_shares=[0.1, 0.2])
    report(results, "svar")


def run(options, tasks, models, **protocol):
    settings = {"n_jobs": options.n_jobs, "device": options.device, "store": options.store, "random_state": 1}
    results = pd.concat(
        run_benchmark(*load_task(options.folder, *task), models, **settings, **protocol).assign(task=" ".join(task))
        for task in tasks
    )
    if results["error"].notna().any():
        raise RuntimeError(results["error"].dropna().iloc[0])
    return results


def report(results, reference):
    """Print AUROC by task, and each model's paired difference from the reference in the mean over tasks."""
    row = ["model", "train_share"]
    table = 100 * results.pivot_table("auroc", row, "task", sort=False)
    table["Mean"] = table.mean(axis=1)
    table["Accuracy"] = 100 * results.groupby(row)["accuracy"].mean()
    over_tasks = results.groupby(FOLD, as_index=False)[["auroc", "n_train", "n_test"]].mean()
    differences = 100 * compare_models(over_tasks, reference).set_index(row).filter(like="difference")
    text = differences.apply(lambda values: "{:+.1f} [{:+.1f}, {:+.1f}]".format(*values), axis=1)
    table[f"Against {reference}"] = text.reindex(table.index).replace(np.nan, "")
    print(table.reset_index().to_markdown(index=False, floatfmt=".1f"), end="\n\n")


def main():
    studies = {study.__name__: study for study in (headline, seeds, sites, labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of cohorts")
    parser.add_argument("study", choices=studies)
    parser.add_argument("--models", nargs="+", default=OURS, choices=OURS)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--store", type=Path, help="a folder that keeps finished folds, so that a run can resume")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DeadRegionWarning)
    studies[options.study](options)


if __name__ == "__main__":
    main()
