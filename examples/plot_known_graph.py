"""
Recovering a known graph
========================

Simulate scans from a known DAG, and see how much of it comes back from one scan and from the cohort.
"""

import matplotlib.pyplot as plt
from sklearn.metrics import f1_score

from skconn import SVARDagConnectivity
from skconn.datasets import make_cohort
from skconn.plotting import MatrixDisplay

cohort = make_cohort(n_scans=40, n_regions=20, n_frames=150, n_classes=1, random_state=0)
truth = cohort.dags[0]

# %%
# ``structure="scan"`` finds a DAG for each scan. The default finds one for the cohort, and weights for each scan.
one_scan = SVARDagConnectivity(structure="scan", output="matrix").fit_transform(cohort.scans[:1])[0]
all_scans = SVARDagConnectivity(output="matrix").fit_transform(cohort.scans).mean(axis=0)

# %%
# Entry ``[i, j]`` means that region i drives region j, and an edge counts as found only in its true direction.
# Estimated weights are those of standardised signals, so their sizes differ from the true ones.
figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for ax, (name, dag) in zip(axes, {"Truth": truth, "One scan": one_scan, "40 scans": all_scans}.items(), strict=True):
    MatrixDisplay(dag).plot(ax, vmax=0.6)
    ax.set_title(name if dag is truth else f"{name}: F1 {f1_score(truth.ravel() != 0, dag.ravel() != 0):.2f}")
plt.show()

# %%
# These scans follow the model exactly. Haemodynamic blur and filtering weaken the evidence about direction.
# ``kind="bold"`` adds both to the same graph; real scans also have hidden causes and feedback loops.
bold = make_cohort(n_scans=40, n_regions=20, n_frames=150, n_classes=1, kind="bold", random_state=0)
found = SVARDagConnectivity().fit(bold.scans).dag_
print(f"F1 from 40 BOLD-like scans: {f1_score(bold.dags[0].ravel() != 0, found.ravel()):.2f}")
