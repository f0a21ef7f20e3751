"""ComBat's empirical Bayes estimates of each site's shift and scale (Johnson, Li and Rabinovic 2007)."""

import numpy as np

_MAX_STEPS = 100
_TINY = 1e-12


def fit_combat(values: np.ndarray, members: np.ndarray, kept: np.ndarray) -> dict[str, np.ndarray]:
    """Return each column's ``mean`` and ``slopes`` on `kept`, and each site's ``shifts`` and ``scales``.

    `values` has a row a scan, with NaN where missing, and `members` a column of zeros and ones for each site.
    """
    has_site = members.any(axis=1)
    values, members, kept = values[has_site].astype(float), members[has_site], kept[has_site]
    known = ~np.isnan(values)
    counts = members.T @ known

    def site_means(columns: np.ndarray) -> np.ndarray:
        return members.T @ np.where(known, columns, 0) / np.maximum(counts, 1)

    within = kept - members @ (members.T @ kept / members.sum(axis=0)[:, np.newaxis])
    slopes = np.linalg.pinv(within, rtol=1e-8) @ np.where(known, values - members @ site_means(values), 0)
    values -= kept @ slopes
    means = site_means(values)
    squares = counts * site_means((values - members @ means) ** 2)
    total = np.maximum(counts.sum(axis=0), 1)
    mean, variance = (counts * means).sum(axis=0) / total, squares.sum(axis=0) / total

    shifts, scales = np.zeros_like(means), np.ones_like(means)
    varies = variance > _TINY * mean**2
    deviation = np.sqrt(variance[varies])
    for site, (n, site_mean, square) in enumerate(
        zip(counts[:, varies], means[:, varies], squares[:, varies], strict=True)
    ):
        shift, spread = _shrink(n, (site_mean - mean[varies]) / deviation, square / deviation**2)
        shifts[site, varies], scales[site, varies] = shift * deviation, np.sqrt(spread)
    return {"mean": mean, "slopes": slopes, "shifts": shifts, "scales": scales}


def apply_combat(values: np.ndarray, members: np.ndarray, kept: np.ndarray, model: dict[str, np.ndarray]) -> np.ndarray:
    """Return the values with each scan's site effect undone. A scan of no known site stays as it is."""
    harmonized = values.copy()
    for row, site in zip(*members.nonzero(), strict=True):
        expected = model["mean"] + kept[row] @ model["slopes"]
        harmonized[row] = expected + (values[row] - expected - model["shifts"][site]) / model["scales"][site]
    return harmonized


def _shrink(n: np.ndarray, means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one site's posterior means and variances, under normal and inverse gamma priors fitted to all columns."""
    seen = n > 1
    variances = squares[seen] / (n[seen] - 1)
    if seen.sum() < 2 or not variances.any():
        return means * (n > 0), np.ones(len(n))
    prior_mean, prior_variance = means[seen].mean(), means[seen].var(ddof=1)
    shape = 2 + variances.mean() ** 2 / max(variances.var(ddof=1), _TINY)
    rate = variances.mean() * (shape - 1)
    shift = means
    for _ in range(_MAX_STEPS):
        spread = (rate + (squares + n * (means - shift) ** 2) / 2) / (shape + n / 2 - 1)
        previous, shift = shift, (n * prior_variance * means + spread * prior_mean) / (n * prior_variance + spread)
        if np.abs(shift - previous).max() < 1e-7:
            break
    return shift, spread
