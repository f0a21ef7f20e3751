"""Estimators that predict from graphs, and the loop that shapes graphs for them."""
