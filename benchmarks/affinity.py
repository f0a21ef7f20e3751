"""What affinity learning adds on the real cohorts, and what it costs.

Usage: python benchmarks/affinity.py FOLDER [linear] [architectures] [prior] [channels] [speed]

Steps that use no labels (whitening and pretraining) are fitted once a cohort, on all its scans, and only the
classifier is refitted in each fold.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from cohorts import CLASSES, load_cohort, load_task
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from skconn import AffinityConnectivity, FunctionalConnectivity, SignedGCNClassifier
from skconn.data.scans import DeadRegionWarning
from skconn.numerics.frames import Frames
from skconn.numerics.whitening import fit_whitener, whiten
from skconn.priors import aal_prior

SEEDS = range(3)
AUTISM, ADHD = ("nyu_cc200", "diagnosis"), ("cni_aal", "diagnosis")
SOURCES = {"nyu_cc200": "cni_aal", "abide_ho": "cni_aal", "cni_aal": "nyu_cc200"}


@cache
def scans_of(folder: Path, cohort: str) -> list[np.ndarray]:
    return load_cohort(folder, cohort)[0]


@cache
def pretrained(folder: Path, cohort: str, seed: int, **params: object) -> AffinityConnectivity:
    return AffinityConnectivity(output="vector", random_state=seed, **params).fit(scans_of(folder, cohort))


def fold_aurocs(classifier: object, X: np.ndarray, y: np.ndarray, n_repeats: int) -> np.ndarray:
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=1)
    return 100 * cross_val_score(classifier, X, y, cv=folds, scoring="roc_auc", error_score="raise")


def ridge_aurocs(folder: Path, tasks: list, fitted: object, scans: list[np.ndarray] | None = None) -> list[float]:
    """Score a fitted transformer's vectors, rotated into as many columns as scans, which leaves a ridge unchanged."""
    vectors = fitted.transform(scans or scans_of(folder, tasks[0][0]))
    vectors -= vectors.mean(axis=0)
    values, axes = np.linalg.eigh(vectors @ vectors.T)
    X = axes * np.sqrt(values.clip(0) / values.mean())
    ridge = RidgeClassifierCV(np.logspace(-1, 1, 5))
    return [fold_aurocs(ridge, X, load_task(folder, *task)[1], n_repeats=5).mean() for task in tasks]


def print_table(header: Iterable[str], rows: Iterable[Iterable]) -> None:
    header = list(header)
    print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def linear(folder: Path) -> None:
    """The affinities alone in a ridge classifier, beside what they must beat."""

    def pearson(cohort: str, tasks: list, seed: int, whitened: bool = False) -> list[float]:
        scans = scans_of(folder, cohort)
        if whitened:
            whitener = fit_whitener(scans)
            scans = [whiten(Frames(scan), whitener) for scan in scans]
        return ridge_aurocs(folder, tasks, FunctionalConnectivity(output="vector").fit(scans), scans)

    def network(**params: object) -> Callable:
        return lambda cohort, tasks, seed: ridge_aurocs(folder, tasks, pretrained(folder, cohort, seed, **params))

    def transferred(cohort: str, tasks: list, seed: int) -> list[float]:
        model = AffinityConnectivity(pretrained=pretrained(folder, SOURCES[cohort], seed), output="vector")
        return ridge_aurocs(folder, tasks, model.fit(scans_of(folder, cohort)))

    def row(name: str, score: Callable, seeds: Iterable[int]) -> list:
        by_cohort = {cohort: [task for task in CLASSES if task[0] == cohort] for cohort, _ in CLASSES}
        aurocs = np.array([np.hstack([score(*item, seed) for item in by_cohort.items()]) for seed in seeds])
        means = aurocs.mean(axis=1)
        spread = f"{means.min():.1f} to {means.max():.1f}" if len(means) > 1 else ""
        return [name, *aurocs.mean(axis=0), means.mean(), spread]

    rows = [
        ("Pearson", pearson, [0]),
        ("Pearson of the whitened signals", lambda *args: pearson(*args, whitened=True), [0]),
        ("Untrained network", network(max_epochs=0), SEEDS),
        ("Trained network", network(), SEEDS),
        ("Trained on another cohort and atlas", transferred, SEEDS),
    ]
    print_table(["Edges", *map(" ".join, CLASSES), "Mean", "Over seeds"], (row(*entry) for entry in rows))


def architectures(folder: Path) -> None:
    """Both architectures on NYU autism."""
    scans, labels, _ = load_task(folder, *AUTISM)
    classifier = SignedGCNClassifier(random_state=0)

    def row(architecture: str) -> list:
        model = AffinityConnectivity(architecture=architecture, random_state=0)
        graphs = model.fit_transform(scans)
        aurocs = fold_aurocs(classifier, graphs, labels, n_repeats=2)
        cell = f"{aurocs.mean():.1f} ({aurocs.min():.0f} to {aurocs.max():.0f})"
        ridge = ridge_aurocs(folder, [AUTISM], model.set_params(output="vector"))
        return [architecture, f"{model.reconstruction_correlation_:.2f}", *ridge, cell]

    header = ["Architecture", "Held-out reconstruction r", "Ridge", "Default classifier"]
    print_table(header, map(row, ["pooled", "paper"]))


def prior(folder: Path) -> None:
    """The shipped AAL prior at several weights, on the one cohort with that atlas."""
    tasks = [task for task in CLASSES if task[0] == "cni_aal"]

    def row(weight: float) -> list:
        models = [
            AffinityConnectivity(prior=aal_prior(), prior_weight=weight, output="vector", random_state=seed)
            for seed in SEEDS
        ]
        aurocs = [ridge_aurocs(folder, tasks, model.fit(scans_of(folder, "cni_aal"))) for model in models]
        correlation = np.mean([model.reconstruction_correlation_ for model in models])
        return [f"{weight:g}", *np.mean(aurocs, axis=0), f"{correlation:.2f}"]

    print_table(["`prior_weight`", *map(" ".join, tasks), "Held-out reconstruction r"], map(row, [0, 0.1, 1, 10]))


def channels(folder: Path) -> None:
    """From 1 to 64 channels."""
    counts = [1, 4, 8, 16, 32, 64]

    def row(task: tuple[str, str]) -> list:
        models = [pretrained(folder, task[0], 0, n_channels=count) for count in counts]
        return [" ".join(task), *(ridge_aurocs(folder, [task], model)[0] for model in models)]

    print_table(["Channels", *map(str, counts)], map(row, [AUTISM, ADHD]))


def speed(folder: Path) -> None:
    """CPU time on one thread at 200 regions, and the peak of NumPy's memory beyond the result."""
    scans = scans_of(folder, "nyu_cc200")
    AffinityConnectivity(max_epochs=1).fit(scans[:5])

    def seconds(function: Callable) -> float:
        start = time.process_time()
        function(scans)
        return time.process_time() - start

    def megabytes(model: AffinityConnectivity, n_scans: int) -> float:
        tracemalloc.start()
        n_bytes = sum(block.values.nbytes for block in model.transform(scans[:n_scans]).blocks.values())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return (peak - n_bytes) / 1e6

    def row(architecture: str) -> list:
        model = AffinityConnectivity(architecture=architecture, random_state=0)
        times = seconds(model.fit), 1000 * seconds(model.transform) / len(scans)
        return [architecture, *times, megabytes(model, 10), megabytes(model, len(scans))]

    header = ["Architecture", "`fit`, s", "`transform`, ms a scan", "MB, 10 scans", f"MB, {len(scans)} scans"]
    print_table(header, map(row, ["pooled", "paper"]))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (linear, architectures, prior, channels, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables), help="by default, all")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DeadRegionWarning)
    with threadpool_limits(1):
        for name in arguments.tables:
            tables[name](arguments.folder)
