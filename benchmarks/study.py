"""Time a study's steps on 100 and on 2,000 simulated scans, and measure the intervals of a single fold."""

import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.dummy import DummyClassifier, DummyRegressor

from skconn import FunctionalConnectivity, as_arrays, baselines
from skconn.benchmark import brain_age_gap, run_benchmark, score_models, score_sites, summarize
from skconn.benchmark.scoring import resampled_weights, score
from skconn.datasets import make_cohort
from skconn.io import exclude_scans
from skconn.plotting import PredictionDisplay
from skconn.report import write_report


def time_steps(n_scans: int, folder: str) -> dict[str, float]:
    cohort = make_cohort(n_scans, 100, 150, n_sites=10, random_state=0)
    scans, y, age = cohort.scans, cohort.labels, np.random.default_rng(1).normal(40, 10, n_scans)
    edges = FunctionalConnectivity(output="vector").fit_transform(scans)
    guess = DummyClassifier(strategy="stratified", random_state=0).fit(scans, y)
    results, predictions = run_benchmark(scans, y, guess, return_predictions=True, verbose=0)
    _, ages = run_benchmark(scans, age, DummyRegressor(), return_predictions=True, verbose=0)
    contents = {"results": results, "predictions": predictions, "overwrite": True}
    steps: dict[str, Callable[[], Any]] = {
        "`exclude_scans`": lambda: exclude_scans(cohort, ["motion > 0.3", "usable_frames < 100"]),
        "`as_arrays`": lambda: as_arrays(scans),
        "`run_benchmark`, less fits": lambda: run_benchmark(scans, y, guess, verbose=0),
        "`score_models` and `summarize`, less predictions": lambda: summarize(score_models(scans, y, guess)),
        "`score_sites`": lambda: score_sites(predictions),
        "`brain_age_gap`": lambda: brain_age_gap(ages),
        "`PredictionDisplay`": lambda: PredictionDisplay(predictions).plot(Figure().subplots()),
        "`CPMRegressor.fit`": lambda: baselines.CPMRegressor().fit(edges, age),
        "`KernelRidgeRegressor.fit`": lambda: baselines.KernelRidgeRegressor().fit(edges, age),
        "`RidgeRegressor.fit`": lambda: baselines.RidgeRegressor().fit(edges, age),
        "`write_report`, with its graphs and tests": lambda: write_report(f"{folder}/r.html", scans, y, **contents),
    }
    seconds = {}
    for name, step in steps.items():
        start = time.process_time()
        step()
        seconds[name] = time.process_time() - start
    return seconds


def measure_intervals(n_subjects: int, n_draws: int = 1000) -> str:
    """Two equal models see the target through noise of its own size."""
    rng, y, rows = np.random.default_rng(0), np.arange(n_subjects) % 2, []
    for seed in range(n_draws):
        weights, (age, *noises) = resampled_weights(np.arange(n_subjects), seed), rng.normal(size=(3, n_subjects))
        tables = [{"truth": y, "prediction": 0, "decision_1": y + noise, "decision_0": -y - noise} for noise in noises]
        auroc, other = (score(pd.DataFrame(table), 1, weights)["auroc"] for table in tables)
        r = score(pd.DataFrame({"target": 0, "truth": age, "prediction": age + noises[0]}), None, weights)["r"]
        low, high = np.nanquantile([auroc - norm.cdf(0.5**0.5), r - 0.5**0.5, auroc - other], [0.025, 0.975], axis=1)
        rows.append((low < 0) & (high > 0))
    return f"| {n_subjects} | " + " | ".join(f"{share:.1%}" for share in np.mean(rows, axis=0)) + " |"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        time_steps(100, folder)  # Imports, and compiles.
        table = pd.DataFrame({n_scans: time_steps(n_scans, folder) for n_scans in (100, 2000)})
    print("| CPU seconds | 100 scans | 2,000 scans |\n|---|---|---|")
    for name, (small, large) in table.iterrows():
        print(f"| {name} | {small:.2g} | {large:.2g} |")
    print("\n| Subjects | AUROC | r | Difference in AUROC |\n|---|---|---|---|")
    print(*map(measure_intervals, (40, 150)), sep="\n")
