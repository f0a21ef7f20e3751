"""Parameters and versions for the methods paragraph."""

import platform
from importlib.metadata import version
from typing import Any

from sklearn.pipeline import Pipeline

import skconn

_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "torch", "numba")
_BESIDE_THE_RESULT = {"memory", "n_jobs", "verbose"}


def spell_out(value: Any) -> str:
    """Write an estimator with all the parameters that bear on its results, which its own repr abbreviates."""
    if isinstance(value, Pipeline):
        return ", then ".join(spell_out(step) for _, step in value.steps)
    if hasattr(value, "get_params") and not isinstance(value, type):
        params = {name: part for name, part in value.get_params(deep=False).items() if name not in _BESIDE_THE_RESULT}
        return f"{type(value).__name__}({', '.join(f'{name}={spell_out(part)}' for name, part in params.items())})"
    if getattr(value, "ndim", 0) > 1:
        return f"an array of shape {value.shape}"
    return repr(value)


def describe_model(model: Any) -> str:
    """Spell out a fitted model, with the choices of a search and the parts that were left to their defaults."""
    described = spell_out(model)
    if hasattr(model, "best_params_"):
        return f"{described}, which chose {describe_model(model.best_estimator_)}"
    last = model[-1] if isinstance(model, Pipeline) else model
    if hasattr(last, "classifier_") and None in (last.connectivity, last.classifier):
        return f"{described}, with {spell_out(last.connectivity_)} and {spell_out(last.classifier_)}"
    return described


def versions() -> dict[str, str]:
    """Return the versions of the software that bears on the results."""
    return {"skconn": skconn.__version__, "Python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }
