"""
Group differences
=================

Test every directed edge for a difference between two groups, and check the result against the edges that truly differ.
"""

import matplotlib.pyplot as plt

from skconn import SVARDagConnectivity
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.plotting import ConnectomeDisplay, MatrixDisplay

cohort = make_cohort(n_scans=120, n_regions=20, n_sites=3, random_state=0)

# %%
# Test graphs that no label has shaped, as those of a connectivity transformer are. The scans supply the site, age and
# motion to adjust for.
graphs = SVARDagConnectivity(output="matrix").fit_transform(cohort.scans)
edges = compare_groups(graphs, cohort.labels, scans=cohort.scans, random_state=0)

# %%
# The p-values are corrected for the number of edges.
planted = set(map(tuple, cohort.effect_edges))
edges["planted"] = [edge in planted for edge in zip(edges["source_index"], edges["target_index"], strict=True)]
found = edges.query("p_corrected <= 0.05")
print(found[["source", "target", "effect_size", "p_corrected", "planted"]].round(3).to_string(index=False))
print(f"{found['planted'].sum()} of {len(planted)} planted edges found")

# %%
# Weights are those of standardised signals. A stronger edge raises its target's variance, so it can also move the other
# edges of that target.
MatrixDisplay.from_edges(edges)
plt.show()

# %%
# The significant edges on a brain:
ConnectomeDisplay.from_edges(edges, cohort.positions)
plt.show()
