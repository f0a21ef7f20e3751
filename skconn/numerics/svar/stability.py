"""How sure each arrow of a cohort's graph is, from the graphs of random halves of its subjects."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MIN_RESAMPLES = 20
MIN_SUBJECTS = 4
# Where the data favour neither direction, the share of halves that agree with the whole cohort is about uniform
# between 1/2 and 1. So one such edge in twenty passes this mark.
_DECIDED_SHARE = 0.975


def random_halves(subjects: np.ndarray, n_resamples: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Return the scans of random halves of the subjects. A bootstrap's duplicates would count as fresh evidence."""
    names = np.unique(subjects)
    if len(names) < MIN_SUBJECTS:
        raise ValueError(f"Resampling needs scans of at least {MIN_SUBJECTS} subjects; got {len(names)}.")
    halves = (rng.choice(names, len(names) // 2, replace=False) for _ in range(n_resamples))
    return [np.flatnonzero(np.isin(subjects, half)) for half in halves]


def stability_table(dag: np.ndarray, resampled: Iterable[np.ndarray], regions: np.ndarray) -> "pd.DataFrame":
    """Return a row for each edge of `dag`, with how often the `resampled` graphs have it."""
    import pandas as pd

    sources, targets = np.nonzero(dag)
    votes = np.array([[other[sources, targets], other[targets, sources]] for other in resampled])
    agree, linked = votes[:, 0].sum(axis=0), votes.sum(axis=(0, 1))
    direction = np.divide(agree, linked, out=np.full(len(linked), np.nan), where=linked > 0)
    return pd.DataFrame(
        {
            "source": regions[sources],
            "target": regions[targets],
            "stability": linked / len(votes),
            "direction_stability": direction,
            "undecided": ~(direction >= _DECIDED_SHARE) | (linked < len(votes) / 2),
        }
    )
