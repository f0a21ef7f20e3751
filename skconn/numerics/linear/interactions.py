"""A quick search for what a linear model cannot express: products of two features that predict its errors."""

from collections.abc import Sequence

import numpy as np

from skconn.numerics.linear.solvers import Features

_MAX_CANDIDATES = 384
# Further columns share the time of this many.
_MAX_FULL_SEARCHES = 4
_MAX_SCANS = 2000


def interaction_log_odds(
    blocks: Sequence[tuple[Features, np.ndarray]], errors: np.ndarray, scans: np.ndarray
) -> np.ndarray:
    """Return, for each column of errors, about the log-odds that its best pair is no accident of these scans.

    Each block comes with a mask of the features that a network reads. Those that vary most are the ones it can find.
    """
    scans = scans[:: -(-len(scans) // _MAX_SCANS)]
    candidates, room = [], int(_MAX_CANDIDATES * min(_MAX_FULL_SEARCHES / errors.shape[1], 1) ** 0.5)
    for index, (block, read) in enumerate(sorted(blocks, key=lambda pair: len(pair[1]))):
        squares = block.squares(scans) * read
        chosen = np.argsort(-squares)[: min(room // (len(blocks) - index), np.count_nonzero(squares))]
        candidates.append(block.values[np.ix_(scans, chosen)] - block.mean[chosen])
        room -= len(chosen)
    features = np.hstack(candidates)
    if not features.size:
        return np.full(errors.shape[1], -np.inf)
    features /= features.std(axis=0) + np.float32(1e-30)
    squares, best = features**2, []
    for column in (errors[scans] - errors[scans].mean(axis=0)).T.astype(np.float32):
        # Each sum is measured against its own terms, so that no single scan can make it large.
        weighted = squares * column[:, np.newaxis]
        best.append(np.max(((features.T * column) @ features) ** 2 / (weighted.T @ weighted + np.float32(1e-12))))
    return np.array(best) / 2 - np.log(features.shape[1] * (features.shape[1] + 1) / 2)
