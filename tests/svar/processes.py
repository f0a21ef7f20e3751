"""A plain simulator for the tests, independent of the package's own."""

import numpy as np


def random_dag(n_regions, rng, degree=3):
    shape = (n_regions, n_regions)
    weights = rng.uniform(0.4, 0.7, shape) * rng.choice([-1, 1], shape)
    order = rng.permutation(n_regions)
    return (np.triu(rng.random(shape) < degree / (n_regions - 1), 1) * weights)[np.ix_(order, order)]


def simulate(dag, n_frames, rng, lagged=0.3, noise=None):
    lagged = lagged * np.eye(len(dag)) if np.isscalar(lagged) else lagged
    mixing = np.linalg.inv(np.eye(len(dag)) - dag)
    frames = (noise or rng.standard_normal)(size=(n_frames + 30, len(dag)))
    for t in range(1, len(frames)):
        frames[t] = (frames[t] + frames[t - 1] @ lagged) @ mixing
    return frames[30:]


def f1(found, truth):
    found, truth = found != 0, truth != 0
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def is_acyclic(dag):
    return not np.linalg.matrix_power(dag != 0, len(dag)).any()
