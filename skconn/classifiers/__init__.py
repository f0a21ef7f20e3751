"""Classifiers of graphs, and the adapter that trains torch modules as scikit-learn estimators."""
