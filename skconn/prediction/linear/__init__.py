"""The linear path of the graph classifier, as plain functions."""
