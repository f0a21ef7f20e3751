"""
A paper on a diagnosis
======================

From a cohort to exclusions, scores, the edges that differ and a report. The scans are simulated; for your own, begin
with ``skconn.io.load_cohort``.
"""

from pathlib import Path
from tempfile import mkdtemp

import matplotlib.pyplot as plt
import numpy as np

from skconn import SVARDagConnectivity
from skconn.benchmark import compare_models, make_model, run_benchmark, score_sites
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.io import exclude_scans
from skconn.plotting import ConnectomeDisplay, PredictionDisplay
from skconn.report import write_report

cohort = make_cohort(n_scans=150, n_regions=16, n_sites=3, effect_size=1.2, random_state=0)
cohort.labels = np.array(["control", "autism"])[cohort.labels]

# %%
# Leave out the scans with much motion or few frames, and say who left.
cohort = exclude_scans(cohort, ["motion > 0.3", "usable_frames < 100"])
print(cohort.excluded.groupby(["rule", "label"]).size())

# %%
# The effects of site and motion are estimated and removed inside each fold.
models = {name: make_model(name, random_state=0, confounds=["site", "motion"]) for name in ["tangent", "tbds"]}
results, predictions = run_benchmark(cohort.scans, cohort.labels, models, return_predictions=True, verbose=0)
print(compare_models(results, "tangent", metric="auroc_within_sites").round(3).to_string())
print(score_sites(predictions).pivot(index="site", columns="model", values="auroc").round(2))

_, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
PredictionDisplay.from_predictions(predictions, kind="roc", ax=axes[0])
PredictionDisplay.from_predictions(predictions, kind="calibration", ax=axes[1])
PredictionDisplay.from_predictions(predictions, kind="confusion", model="tbds", ax=axes[2])
plt.show()

# %%
# The edges that differ, within sites and adjusted for age and motion:
graphs = SVARDagConnectivity(output="matrix", random_state=0).fit_transform(cohort.scans)
edges = compare_groups(graphs, cohort.labels, covariates=["age", "motion"], random_state=0)
ConnectomeDisplay.from_edges(edges, cohort.positions)
plt.show()

# %%
# One page holds all of this, with the methods in prose.
report = Path(mkdtemp(), "report.html")
write_report(report, cohort.scans, cohort.labels, results=results, predictions=predictions, excluded=cohort.excluded)
