"""Small cohorts and models for the runner's tests. Worker processes import them from here."""

import os
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity
from skconn.benchmark.scoring import TIMES


def toy_cohort(n_scans=40, classes=(0, 1), seed=0):
    """Scans whose first two regions are a little more correlated in each later class."""
    scans = np.random.default_rng(seed).normal(size=(n_scans, 40, 4))
    codes = np.arange(n_scans) % len(classes)
    scans[:, :, 1] += 0.25 * codes[:, np.newaxis] * scans[:, :, 0]
    return list(scans), np.array(classes)[codes]


def linear_model(*first_steps, **params):
    return make_pipeline(*first_steps, FunctionalConnectivity(output="vector"), LogisticRegression(**params))


def scores_of(results):
    return results.drop(columns=[*TIMES, "method"])


def log(path, entry):
    with Path(path).open("a") as file:
        file.write(f"{entry}\n")


def entries(path):
    return Path(path).read_text().split() if Path(path).exists() else []


class Witness(TransformerMixin, BaseEstimator):
    """Logs the process of each fit. One fit can be told to kill its process, or to act as Ctrl-C."""

    def __init__(self, path, die_at=None, interrupt_at=None):
        self.path = path
        self.die_at = die_at
        self.interrupt_at = interrupt_at

    def fit(self, X, y=None):
        n_earlier = len(entries(self.path))
        log(self.path, os.getpid())
        if n_earlier == self.interrupt_at:
            raise KeyboardInterrupt
        killed = Path(f"{self.path}.killed")
        if self.die_at is not None and n_earlier >= self.die_at and not killed.exists():
            log(killed, os.getpid())
            os._exit(1)
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


class Killer(TransformerMixin, BaseEstimator):
    """Kills each process that fits it with this scan first."""

    def __init__(self, name):
        self.name = name

    def fit_transform(self, X, y=None):
        if X[0].name == self.name:
            os._exit(1)
        self.fitted_ = True
        return X

    fit = fit_transform

    def transform(self, X):
        return X


class Stowaway:
    """Logs each process that unpickles it."""

    def __init__(self, path):
        self.path = path

    def __setstate__(self, state):
        vars(self).update(state)
        log(self.path, os.getpid())
