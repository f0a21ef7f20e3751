"""What the task-aware loop and the directed graph add on simulated cohorts, over independent draws.

Usage: python benchmarks/loop.py
"""

import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.utils.parallel import Parallel, delayed

from skconn import TaskAwareDagPipeline
from skconn.benchmark import make_model
from skconn.datasets import make_cohort

N_TRAIN, N_TEST, N_DRAWS = 150, 150, 8
SIMULATIONS = {
    "2 edges differ, d = 2.5": {"n_effect_edges": 2, "effect_size": 2.5},
    "40 edges differ, d = 0.8": {"n_effect_edges": 40, "effect_size": 0.8},
    "one class runs backwards": {"effect": "direction"},
}


def scores(simulation, seed):
    cohort = make_cohort(N_TRAIN + N_TEST, 50, 150, random_state=100 + seed, **SIMULATIONS[simulation])
    models = {
        "tangent": make_model("tangent"),
        "mu=0": TaskAwareDagPipeline(mu=0, random_state=seed),
        "default": TaskAwareDagPipeline(random_state=seed),
    }
    row = {"simulation": simulation}
    for name, model in models.items():
        model.fit(cohort.scans[:N_TRAIN], cohort.labels[:N_TRAIN])
        row[name] = 100 * roc_auc_score(cohort.labels[N_TRAIN:], model.predict_proba(cohort.scans[N_TRAIN:])[:, 1])
    return row


def interval(gains):
    margin = stats.sem(gains) * stats.t.ppf(0.975, len(gains) - 1)
    return f"{gains.mean():+.1f} [{gains.mean() - margin:+.1f}, {gains.mean() + margin:+.1f}]"


def main():
    rows = Parallel(-1)(delayed(scores)(simulation, seed) for simulation in SIMULATIONS for seed in range(N_DRAWS))
    results = pd.DataFrame(rows).set_index("simulation")
    table = results.groupby("simulation").mean()
    table["Default against mu=0"] = (results["default"] - results["mu=0"]).groupby("simulation").agg(interval)
    print(table.to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
