"""
Autism in ABIDE
===============

Benchmark on real scans: the NYU site of ABIDE I, in 200 regions. The first run downloads them into nilearn's cache, so
this needs a network and the gallery does not run it. The data are for non-commercial research; cite Di Martino et al.
(2014) and the Preprocessed Connectomes Project.
"""

import matplotlib.pyplot as plt

from skconn.benchmark import compare_models, run_benchmark
from skconn.datasets import fetch_abide
from skconn.plotting import BenchmarkDisplay

abide = fetch_abide("cc200", sites="NYU")
print(f"{len(abide.scans)} scans, {abide.labels.sum()} of people with autism")

# %%
# The groups also differ in age, sex and head motion. ``"covariates"`` shows how far those alone predict the diagnosis.
results = run_benchmark(abide.scans, abide.labels, ["tangent", "tbds", "affinity", "covariates"])
print(compare_models(results, reference="tangent").round(3).to_string())

BenchmarkDisplay.from_results(results)
plt.show()
