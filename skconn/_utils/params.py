"""Constraints on the parameters that estimators share, and our one import of scikit-learn's private helpers."""

from numbers import Integral, Real
from os import PathLike
from typing import Any

from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions, validate_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = ["HasMethods", "Interval", "StrOptions", "check_sample_weight", "validate_params"]

COUNT = [Interval(Integral, 0, None, closed="left")]
POSITIVE_COUNT = [Interval(Integral, 1, None, closed="left")]
NON_NEGATIVE = [Interval(Real, 0, None, closed="left")]
POSITIVE = [Interval(Real, 0, None, closed="neither")]
FRACTION = [Interval(Real, 0, 1, closed="left")]

#: Parameters that describe the machine and not the model, so that `set_params` may change them after `fit`.
OF_THE_MACHINE = ("n_jobs", "device", "verbose")

_SHARED: dict[str, list] = {
    "class_weight": [dict, StrOptions({"balanced"}), None],
    "confounds": [str, list, tuple, None],
    "covariates": [str, list, tuple, None],
    "device": [str],
    "memory": [str, PathLike, HasMethods(["cache"]), None],
    "n_jobs": [Integral, None],
    "output": [StrOptions({"graph", "matrix", "vector"})],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


class TakesStacksMixin:
    """Tell scikit-learn that an estimator takes a stack of scans or graphs, and no table."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = []
        return tags


def shared(*names: str) -> dict[str, list]:
    """Return the constraints of parameters that mean the same in every estimator."""
    return {name: _SHARED[name] for name in names}


def hand_down(estimator: Any, settings: dict[str, Any]) -> Any:
    """Set those of the settings that an estimator, or one inside it, takes."""
    return estimator.set_params(
        **{key: settings[name] for key in estimator.get_params() if (name := key.rpartition("__")[2]) in settings}
    )


def of_the_machine(params: dict[str, Any]) -> dict[str, Any]:
    """Return the settings among a wrapper's nested parameters that its fitted copies must follow."""
    return {name: value for key, value in params.items() if (name := key.rpartition("__")[2]) in OF_THE_MACHINE}
