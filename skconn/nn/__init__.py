"""Torch modules and losses, with no estimator logic."""
