"""Models of format version 1, brought up to date so that they predict as they did."""

from typing import Any

import numpy as np


def upgrade(estimator: Any) -> None:
    """Give one of our estimators, whose parts are up to date already, today's parameters and fitted state."""
    state = vars(estimator)
    if "n_features_in_" in state:
        state |= {"atlas_": None, "trs_": np.empty(0)}
