"""Time `compare_groups`; with the folder of cohorts, also count its false alarms and what site removal leaves."""

import argparse
import time
from pathlib import Path

import numpy as np
from cohorts import load_cohort
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skconn import ConfoundRemover, FunctionalConnectivity, Scan, SVARDagConnectivity
from skconn.inspection import compare_groups

N_COHORTS = 400


def time_corrections() -> None:
    rng = np.random.default_rng(0)
    graphs, y = rng.standard_normal((1000, 200, 200), dtype=np.float32), np.arange(1000) % 2
    graphs[y == 1, 0, 1:11] += 0.5
    covariates = {"site": rng.integers(10, size=1000), "age": rng.normal(size=1000), "motion": rng.random(1000)}
    print("| Correction | Seconds | CPU seconds | Planted edges found, of 10 | Other edges |\n|---|---|---|---|---|")
    for correction in ("max", "fdr"):
        start, cpu_start = time.perf_counter(), time.process_time()
        edges = compare_groups(graphs, y, covariates=covariates, correction=correction, random_state=0)
        seconds = f"{time.perf_counter() - start:.1f} | {time.process_time() - cpu_start:.1f}"
        found = edges.query("p_corrected <= 0.05").eval("source == 0 and 1 <= target <= 10")
        print(f"| `{correction}` | {seconds} | {found.sum()} | {(~found).sum()} |")


def count_false_alarms(folder: Path) -> None:
    scans, columns = load_cohort(folder, "abide_ho")
    graphs = SVARDagConnectivity(output="matrix", random_state=0).fit_transform(scans)
    sites, motion = columns["site"], columns["motion"]
    site_codes = np.unique(sites, return_inverse=True)[1]
    adjusted = {"covariates": {"site": sites, "motion": motion}}
    cases = [
        ("Random", lambda rng: 0.5, {}),
        ("Random; one in ten is a patient", lambda rng: 0.1, {}),
        ("Depend on site; site not given", lambda rng: rng.uniform(0.1, 0.9, site_codes.max() + 1)[site_codes], {}),
        (
            "Depend on site; site and motion given",
            lambda rng: rng.uniform(0.1, 0.9, site_codes.max() + 1)[site_codes],
            adjusted,
        ),
    ]
    print("\n| Labels | Cohorts with a false alarm |\n|---|---|")
    for name, draw_shares, options in cases:
        rng, n_alarms = np.random.default_rng(0), 0
        for seed in range(N_COHORTS):
            y = rng.random(len(scans)) < draw_shares(rng)
            edges = compare_groups(graphs, y, n_permutations=99, random_state=seed, **options)
            n_alarms += edges["p_corrected"].min() <= 0.05
        print(f"| {name} | {n_alarms / N_COHORTS:.1%} |")


def count_under_unequal_spread() -> None:
    print("\n| Patients, controls | Patients' spread | Cohorts with a false alarm |\n|---|---|---|")
    for n_patients, n_controls, spread in [(50, 50, 1.5), (40, 160, 1.5), (20, 80, 1.5), (8, 24, 1.5), (8, 24, 0.6)]:
        rng, n_alarms, y = np.random.default_rng(0), 0, np.repeat([1, 0], [n_patients, n_controls])
        for seed in range(N_COHORTS):
            graphs = rng.normal(size=(len(y), 20, 20)) * np.where(y, spread, 1)[:, np.newaxis, np.newaxis]
            n_alarms += compare_groups(graphs, y, n_permutations=99, random_state=seed)["p_corrected"].min() <= 0.05
        print(f"| {n_patients}, {n_controls} | {spread} | {n_alarms / N_COHORTS:.1%} |")


def remove_site(folder: Path) -> None:
    signals, columns = load_cohort(folder, "abide_ho")
    scans = [Scan(scan, covariates={"site": site}) for scan, site in zip(signals, columns["site"], strict=True)]
    pearson, folds = FunctionalConnectivity(output="vector"), StratifiedKFold(5, shuffle=True, random_state=0)
    print("\n| Label | AUROC | With site removed |\n|---|---|---|")
    for name, y in {"Site is NYU": columns["site"] == "NYU", "Diagnosis": columns["diagnosis"]}.items():
        models = [make_pipeline(step, RidgeClassifier(100)) for step in (pearson, ConfoundRemover(pearson))]
        scores = [cross_val_score(model, scans, y, cv=folds, scoring="roc_auc").mean() for model in models]
        print(f"| {name} | {scores[0]:.3f} | {scores[1]:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    time_corrections()
    if folder:
        count_false_alarms(folder)
        count_under_unequal_spread()
        remove_site(folder)
