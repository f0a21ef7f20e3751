"""The linear path for many shuffles of the targets at once."""

import numpy as np

from skconn.data.covariates import Encoding
from skconn.data.graphs import Graphs
from skconn.data.subjects import repeated_scans
from skconn.numerics.linear.paths import noise_share
from skconn.numerics.linear.solvers import DualRidge, Features
from skconn.prediction.fitting import with_covariates
from skconn.prediction.predictor import covariate_block
from skconn.prediction.settings import Settings


def linear_map(train: Graphs, test: Graphs, subjects: np.ndarray, settings: Settings, are_numbers: bool) -> np.ndarray:
    """Return the matrix that takes the training scans' targets to the test scans' scores, up to a constant.

    The penalties stay at their prior, which no target enters, so the scores are linear in the targets.
    """
    train, encodings = with_covariates(train, settings)
    test = test.with_blocks({role: covariate_block(test, Encoding(**fields)) for role, fields in encodings.items()})
    whole: Graphs = np.concatenate([train, test])  # type: ignore[assignment]
    blocks, own = dict(whole.blocks), slice(len(train))
    confounds = blocks.pop("confounds").values if "confounds" in blocks else np.empty((len(whole), 0))

    kernel = np.zeros((len(whole), len(whole)))
    for block in blocks.values():
        mean = block.take(own).filled().values.mean(axis=0, dtype=float).astype(np.float32)
        values = block.filled(block.layout.unpack(mean)).values
        gram = Features(values, block.layout.counts, mean, 1.0).gram()
        kernel += (
            block.prior_share(are_numbers) / noise_share(are_numbers) / (gram.diagonal()[own].mean() or 1.0) * gram
        )

    # As in training, the targets lose what the confounds explain, and so do the scores, by their held-out slopes.
    design, roots = np.c_[confounds, np.ones(len(whole))], np.bincount(subjects)[subjects] ** -0.5
    regression = np.linalg.pinv(design[own] * roots[:, np.newaxis], rtol=1e-5) * roots
    unexplained, nobody = np.eye(len(train)) - design[own] @ regression, np.arange(0)
    ridge = DualRidge([], np.ones(1), np.ones(len(train)), [kernel[own, own]])
    scores = kernel[len(train) :, own] @ ridge.solve(unexplained, nobody)
    if confounds.size:
        scores -= design[len(train) :] @ (regression @ ridge.held_out(unexplained, nobody, repeated_scans(subjects)))
    return scores
