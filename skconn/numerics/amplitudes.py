"""Regional amplitudes, which z-scoring discards. They are relative, since a scan's overall scale means nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skconn.numerics.frames import Frames

Z_SCORES, OWN_UNITS = "z-scores", "own units"
_ROUNDING = 2e-3  # of a logarithm, after signals were stored with few digits
_MAX_DEVIATIONS = 3.0
_MAX_LOG_GAIN = 1.0
_N_PASSES = 4  # between the scans' scales and the regions' means, which dead regions entangle


def log_amplitudes(frames: Frames, typical: Any) -> np.ndarray:
    """Return the logarithms of the regions' standard deviations beside their `typical` ones, less the scan's mean.

    The scan's scale is taken from those differences, so that it does not depend on which regions are dead and NaN.
    """
    differences = np.log(np.where(frames.live, frames.deviations, np.nan)) - typical
    return differences - differences[frames.live].mean()


def units_of(frames: Frames) -> str | None:
    """Tell z-scores from signals in their own units. None where z-scores that lost frames could look like these."""
    spread = np.log(frames.deviations[frames.live]).std()
    if spread < (_ROUNDING if frames.live.sum() > 4 else 1e-6):  # a few regions may be alike by chance
        return Z_SCORES
    return OWN_UNITS if spread > 0.02 + frames.variance**0.5 else None


def fit_amplitudes(cohort: Sequence[Frames]) -> dict[str, Any]:
    """Return the cohort's ``units``, and its amplitudes' ``mean`` and ``spread`` unless any scan is z-scored."""
    units = list(map(units_of, cohort))
    if Z_SCORES in units:
        return {"units": None if OWN_UNITS in units else Z_SCORES}
    mean = np.zeros(len(cohort[0].live))
    for _ in range(1 if all(frames.live.all() for frames in cohort) else _N_PASSES):
        known = np.ma.masked_invalid([log_amplitudes(frames, mean) for frames in cohort])
        mean += known.mean(axis=0).filled(0)
    spread = known.std(axis=0).filled(0)
    if spread.max() < _ROUNDING:  # z-scores times one set of gains
        return {}
    return {
        "units": OWN_UNITS if units.count(OWN_UNITS) > len(units) / 2 else None,
        "mean": mean,
        # A few scans can understate a region's spread.
        "spread": np.maximum(spread, max(np.median(spread), 1e-3)),
    }


def relative_amplitudes(frames: Frames, reference: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return a scan's amplitudes beside the cohort's, as z-scores and as gains. Signal loss gives extremes: clip."""
    deviations = np.nan_to_num(log_amplitudes(frames, reference["mean"])).astype(np.float32)
    scores = (deviations / reference["spread"]).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    return scores, np.exp(deviations.clip(-_MAX_LOG_GAIN, _MAX_LOG_GAIN))
