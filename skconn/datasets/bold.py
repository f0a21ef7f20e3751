"""From neural activity to what a scanner and a preprocessing pipeline deliver."""

import numpy as np
from scipy import fft

TR = 2.0
PASS_BAND_HZ = (0.01, 0.1)
FILTER_ORDER = 4
RESPONSE_SHAPE = 6
RESPONSE_PEAK_SECONDS = (4.5, 5.5)


class Scanner:
    """Haemodynamic blur with a delay for each region, then noise, then a zero-phase band-pass.

    The filters wrap around, so the first and last frames of `n_frames` are to be discarded.
    """

    def __init__(self, n_frames: int, n_regions: int, rng: np.random.Generator) -> None:
        hertz = fft.rfftfreq(n_frames, TR)[:, np.newaxis]
        scales = rng.uniform(*RESPONSE_PEAK_SECONDS, n_regions) / (RESPONSE_SHAPE - 1)
        low, high = PASS_BAND_HZ
        high_pass = 1 - 1 / (1 + (hertz / low) ** (2 * FILTER_ORDER))
        self._band = (high_pass / (1 + (hertz / high) ** (2 * FILTER_ORDER))).astype(np.float32)
        # The Fourier transform of a gamma density.
        self._response = ((1 + 2j * np.pi * hertz * scales) ** -RESPONSE_SHAPE).astype(np.complex64)

    def record(self, activity: np.ndarray, noise: float, motion: float, rng: np.random.Generator) -> np.ndarray:
        """Return BOLD-like signals. `noise` scales each region's own noise, and `motion` an artefact in all of them."""
        nuisance = noise * rng.standard_normal(activity.shape, np.float32)
        nuisance += motion * rng.standard_normal((len(activity), 1), np.float32)
        spectrum = fft.rfft(activity, axis=0) * self._response + fft.rfft(nuisance, axis=0)
        return fft.irfft(spectrum * self._band, len(activity), axis=0)
