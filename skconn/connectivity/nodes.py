"""The node features of a directed graph, and the views of them that keep the regions' amplitudes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from skconn.data.blocks import Layout
from skconn.data.scans import AcquisitionWarning
from skconn.numerics.amplitudes import OWN_UNITS, Z_SCORES, fit_amplitudes, relative_amplitudes, units_of
from skconn.numerics.frames import Frames
from skconn.numerics.tangent import TangentSpace, fit_reference

#: With their shares of the node features' prior weight. The first is the tangent of signals that keep their amplitudes.
VIEWS = {"covariances": 0.49, "amplitudes": 0.02}
_UNITS = {Z_SCORES: "z-scored", OWN_UNITS: "in their own units"}


def fit_nodes(cohort: list[Frames], titles: list[str], halved: list[Frames], with_amplitudes: bool) -> dict[str, Any]:
    """Return the reference of tangent node features."""
    amplitudes = fit_amplitudes(cohort) if with_amplitudes else {}
    if amplitudes == {"units": None}:
        scored = [title for title, frames in zip(titles, cohort, strict=True) if units_of(frames) == Z_SCORES]
        warnings.warn(
            f"{scored[0]} is z-scored, as {len(scored)} of {len(cohort)} scans are, so the others' regional amplitudes "
            "go unused. Prepare all scans alike, or set amplitudes=False.",
            AcquisitionWarning,
            stacklevel=6,
        )
    return fit_reference(cohort, halved) | {"amplitudes": amplitudes}


class NodeFeatures:
    """Robust tangent features at a reference from `fit_nodes`, or without one, Pearson's correlations."""

    def __init__(self, reference: dict[str, Any] | None) -> None:
        self._space = reference and TangentSpace(reference)
        self._amplitudes = (reference or {}).get("amplitudes", {})

    def layouts(self, n_regions: int) -> dict[str, Layout]:
        views = {"covariances": Layout.triangle(n_regions), "amplitudes": Layout.dense(n_regions)}
        return {"nodes": Layout.triangle(n_regions), **(views if "mean" in self._amplitudes else {})}

    def compute(self, batch: list[Frames], titles: list[str], device: str) -> dict[str, Sequence[np.ndarray]]:
        """Return some scans' arrays for each of the `layouts`."""
        if not self._space:
            return {"nodes": [frames.kept.T @ frames.kept / frames.n_usable for frames in batch]}
        for frames, title in zip(batch, titles, strict=True):
            if (expected := self._amplitudes.get("units")) and (units := units_of(frames)) and units != expected:
                raise ValueError(
                    f"{title} has signals that are {_UNITS[units]}, but those that fit saw were {_UNITS[expected]}. "
                    "Prepare all scans alike, or fit with amplitudes=False."
                )
        nodes = self._space.embed_all(batch, [None] * len(batch), device)
        if "mean" not in self._amplitudes:
            return {"nodes": nodes}
        scores, gains = zip(*(relative_amplitudes(frames, self._amplitudes) for frames in batch), strict=True)
        covariances = self._space.embed_all(batch, gains, device)
        # A patchy region's amplitude tells how much of it the scanner saw, and no logarithm tames it in those rows.
        if (patchy := ~self._space.reliable).any():
            for with_gains, without in zip(covariances, nodes, strict=True):
                with_gains[patchy], with_gains[:, patchy] = without[patchy], without[:, patchy]
        return {"nodes": nodes, "covariances": covariances, "amplitudes": scores}
