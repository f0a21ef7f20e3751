"""Numerics of the structural vector autoregression, as plain functions.

Throughout, a *column* indexes the window ``[x_t, x_t-1, ..., x_t-p]``: region ``i`` at lag ``k`` is column
``k * n_regions + i``. A *family* is a region with the columns that drive it.
"""
