"""Transformers from scans to graphs."""
