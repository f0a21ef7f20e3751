"""
A pipeline and a grid search
============================

Turn scans into directed graphs, classify the graphs, and tune the pipeline with scikit-learn.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.metrics import RocCurveDisplay
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from skconn import SignedGCNClassifier, SVARDagConnectivity
from skconn.datasets import make_cohort

# %%
# A cohort is a list of scans, each of shape ``(n_frames, n_regions)``. Every subject here has one scan; where they have
# several, split by subject.
cohort = make_cohort(n_scans=160, n_regions=12, random_state=0)
train_scans, test_scans, train_labels, test_labels = train_test_split(
    cohort.scans, cohort.labels, test_size=0.4, stratify=cohort.labels, random_state=0
)

# %%
# The graphs are a step of the pipeline, so each fold learns its DAG from its own training scans.
pipeline = Pipeline([("graph", SVARDagConnectivity()), ("gcn", SignedGCNClassifier(random_state=0))])
grid = {"graph__n_lags": [1, 3], "graph__node_features": ["tangent", "correlation"]}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(train_scans, train_labels)

scores = pd.DataFrame(search.cv_results_["params"]).assign(auroc=search.cv_results_["mean_test_score"])
print(scores.round(3))

# %%
# The best score of a search is optimistic, so report the one on scans that the search never saw.
RocCurveDisplay.from_estimator(search, test_scans, test_labels, name="SVAR graphs", plot_chance_level=True)
plt.show()
