"""Seconds for every public estimator and command, on a small and a large simulated cohort.

Usage: python benchmarks/timings.py {small,large} [--only NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skconn
from skconn import baselines
from skconn.benchmark import make_model
from skconn.datasets import make_cohort

SIZES = {"small": (20, 10), "large": (1000, 200)}
N_FRAMES = 150
TRANSFORMERS = {
    "correlation": skconn.FunctionalConnectivity(),
    "partial correlation": skconn.FunctionalConnectivity("partial correlation"),
    "tangent connectivity": skconn.FunctionalConnectivity("tangent"),
    "robust tangent": skconn.FunctionalConnectivity("robust tangent"),
    "SVAR, cohort": skconn.SVARDagConnectivity(),
    "SVAR, each scan": skconn.SVARDagConnectivity(structure="scan", output="matrix"),
    "affinity connectivity": skconn.AffinityConnectivity(random_state=0),
    "PCMCI": baselines.PCMCIConnectivity(),
    "confound removal": skconn.ConfoundRemover(skconn.FunctionalConnectivity()),
}
OURS = ["svar", "tbds", "affinity"]
NETWORKS = [
    "pearson-mlp",
    "bigru",
    "brainnetcnn",
    "braingnn",
    "san",
    "braingb",
    "lds",
    "fbnetgen",
    "kd-transformer",
    "brainusl",
    "bnt",
]


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def one_epoch(name):
    model = make_model(name, 0)
    return model.set_params(**{key: 1 for key in model.get_params() if key.endswith("epochs")})


def time_estimator(estimator, scans, labels, cross_validate):
    model = clone(estimator)
    apply = getattr(model, "predict", None) or model.transform
    row = {"fit": seconds(model.fit, scans, labels), "apply": seconds(apply, scans)}
    row["apply to one"] = min(seconds(apply, scans[:1]) for _ in range(3))
    for n_jobs in (1, 2) if cross_validate else ():
        row[f"2 folds, n_jobs={n_jobs}"] = seconds(cross_val_score, estimator, scans, labels, cv=2, n_jobs=n_jobs)
    return row


def time_commands(cohort):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "scans").mkdir()
        for scan in cohort.scans:
            np.savetxt(folder / "scans" / f"{scan.subject}.1D", scan.signals, "%.5f")
        pd.DataFrame({"participant_id": cohort.groups, "group": cohort.labels}).to_csv(
            folder / "people.csv", index=False
        )
        labelled = "scans --participants people.csv --label group"
        for command in (
            "--help",
            "connect scans --output graphs",
            f"fit {labelled} --model svar --output model.skops",
            "predict model.skops scans --output predictions.csv",
            f"benchmark {labelled} --models svar --folds 2",
        ):
            run = [sys.executable, "-m", "skconn", *command.split()]
            yield (
                f"skconn {command.split()[0]}",
                seconds(subprocess.run, run, cwd=folder, check=True, capture_output=True),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--only", nargs="+", metavar="NAME", help='rows to time, or "commands"')
    options = parser.parse_args()
    cohort, warm_up = make_cohort(*SIZES[options.size], N_FRAMES, random_state=0), make_cohort(12, 4, random_state=0)
    estimators = (
        TRANSFORMERS | {name: make_model(name, 0) for name in OURS} | {name: one_epoch(name) for name in NETWORKS}
    )
    rows = {}
    for name, estimator in estimators.items():
        if name in (options.only or estimators):
            time_estimator(estimator, warm_up.scans, warm_up.labels, name in OURS)
            rows[name] = time_estimator(estimator, cohort.scans, cohort.labels, name in OURS)
            print(name, rows[name], file=sys.stderr)
    if "commands" in (options.only or ["commands"]):
        rows |= {command: {"whole command": elapsed} for command, elapsed in time_commands(cohort)}
    print(pd.DataFrame(rows).T.map(lambda value: f"{value:.3g}").replace("nan", "").to_markdown(disable_numparse=True))


if __name__ == "__main__":
    main()
