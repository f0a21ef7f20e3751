"""
A paper on brain age
====================

Predict age in controls, score the model on a second cohort, and ask whether patients' brains look older.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skconn.benchmark import brain_age_gap, make_model, run_benchmark, score_models, summarize
from skconn.datasets import make_cohort
from skconn.plotting import PredictionDisplay

# %%
# Five simulated edges strengthen in 20 steps of two years. In the second cohort, every other person is a patient, who
# is five years younger than their brain.
cohort = make_cohort(n_scans=320, n_regions=12, n_classes=20, effect_size=0.25, random_state=0)
is_patient = (np.arange(320) >= 160) & (np.arange(320) % 2 == 1)
age = pd.Series(25.0 + 2 * cohort.labels - 5 * is_patient, name="age")
first, second = slice(160), slice(160, None)

# %%
# Compare models in the first cohort.
results = run_benchmark(cohort.scans[first], age[first], ["tangent", "cpm", "kernel-ridge", "tbds"], verbose=0)
print(summarize(results)[["model", "r", "r_low", "r_high", "r2", "mae"]].round(2))

# %%
# Fit one on all of it, and score it on the second. The intervals come from resampling the subjects.
model = make_model("tbds", random_state=0, task="regression").fit(cohort.scans[first], age[first])
results, predictions = score_models(cohort.scans[second], age[second], {"tbds": model}, return_predictions=True)
print(summarize(results)[["model", "mae", "mae_low", "mae_high"]].round(1))
PredictionDisplay.from_predictions(predictions)
plt.show()

# %%
# The plain gap follows age. Correct it by the line that the controls give.
gaps = brain_age_gap(predictions, reference=~is_patient[second])
print(gaps.groupby(np.where(is_patient[second], "patient", "control"))["corrected_gap"].agg(["mean", "sem"]).round(1))
