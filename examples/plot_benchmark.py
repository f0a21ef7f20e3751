"""
Benchmarking
============

Compare named models and one of your own with tangent connectivity, on the same folds.
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from skconn import FunctionalConnectivity
from skconn.benchmark import compare_models, run_benchmark
from skconn.datasets import make_cohort
from skconn.plotting import BenchmarkDisplay

# %%
# Each subject has two scans, which the folds keep together.
cohort = make_cohort(n_scans=160, n_regions=12, n_sites=2, scans_per_subject=2, random_state=0)

# %%
# ``"covariates"`` reads site, age and motion but no signals, and so shows what those give away.
models = {name: name for name in ["tangent", "svar", "tbds", "covariates"]}
models["pearson-svm"] = make_pipeline(FunctionalConnectivity("correlation", output="vector"), LinearSVC())
results = run_benchmark(cohort.scans, cohort.labels, models, random_state=0, verbose=0)

BenchmarkDisplay.from_results(results)
plt.show()

# %%
# Judge a model by its paired difference from the baseline. The simulation is an SVAR, which favours the SVAR models.
print(compare_models(results, reference="tangent").round(3).to_string())
