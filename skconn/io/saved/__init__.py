"""Fitted models as files that are safe to pass on and to open."""
