"""Reconstructed against measured signals."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skconn.data.scans import Scan, as_scans
from skconn.plotting.style import COLORS, axes_or_new, literal

_N_SHOWN = 4


class ReconstructionDisplay:
    """Some regions' measured and reconstructed signals, each pair with its Pearson correlation.

    Parameters
    ----------
    measured, reconstructed : array of shape (n_frames, n_regions)
        Each signal is standardised for drawing. NaN leaves a gap.
    region_names : sequence of str, optional
    tr : float, optional
        Seconds between frames.

    Attributes
    ----------
    correlations_ : ndarray of shape (n_regions,)
        NaN for a dead region.
    regions_ : ndarray
        The columns drawn, from the top.
    lines_ : list
        The measured and the reconstructed line of each.
    ax_, figure_ : matplotlib artists
    """

    def __init__(
        self,
        measured: ArrayLike,
        reconstructed: ArrayLike,
        *,
        region_names: Sequence[str] | None = None,
        tr: float | None = None,
    ) -> None:
        self.measured = np.asarray(measured, dtype=float)
        self.reconstructed = np.asarray(reconstructed, dtype=float)
        self.region_names = region_names
        self.tr = tr
        if self.measured.ndim != 2 or self.measured.shape != self.reconstructed.shape:
            raise ValueError(
                f"Both signals must be (n_frames, n_regions); got {self.measured.shape} and {self.reconstructed.shape}."
            )

    @classmethod
    def from_estimator(
        cls, estimator: Any, scan: Scan | ArrayLike, *, regions: Sequence[int] | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot how a fitted `AffinityConnectivity` reconstructs one scan, best one that it has not seen.

        The measured signals are those that the network sees, after any whitening.
        """
        [scan] = as_scans([scan])
        signals = estimator.reconstruct([scan])
        display = cls(signals.measured[0], signals.reconstructed[0], region_names=scan.region_names, tr=scan.tr)
        return display.plot(ax, regions=regions)

    def plot(self, ax: Axes | None = None, *, regions: Sequence[int] | None = None) -> Self:
        """Draw the columns `regions`; by default four that range evenly from the best reconstructed to the worst."""
        tables = [pd.DataFrame(signals) for signals in (self.measured, self.reconstructed)]
        measured, reconstructed = ((table - table.mean()) / table.std() for table in tables)
        correlations = measured.corrwith(reconstructed)
        if regions is None:
            ranked = correlations.dropna().sort_values(ascending=False).index
            regions = ranked[np.linspace(0, len(ranked) - 1, min(_N_SHOWN, len(ranked))).round().astype(int)]
        self.correlations_, self.regions_ = correlations.to_numpy(), np.asarray(regions)

        self.ax_ = ax = axes_or_new(ax, 8, 1.2 + len(self.regions_))
        self.figure_ = ax.figure
        times, offsets = np.arange(len(measured)) * (self.tr or 1), -6.0 * np.arange(len(self.regions_))
        self.lines_ = [
            ax.plot(times, measured[region] + offset, color="0.25", linewidth=1)
            + ax.plot(times, reconstructed[region] + offset, color=COLORS[1], linewidth=1.2, linestyle="--")
            for region, offset in zip(self.regions_, offsets, strict=True)
        ]
        names = [f"Region {i}" if self.region_names is None else self.region_names[i] for i in self.regions_]
        ax.set_yticks(
            offsets, literal(f"{name}\nr = {correlations[i]:.2f}" for name, i in zip(names, self.regions_, strict=True))
        )
        ax.set(xlabel="Time (s)" if self.tr else "Frame", xmargin=0.01)
        ax.legend(["Measured", "Reconstructed"], loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.tick_params(left=False)
        return self
