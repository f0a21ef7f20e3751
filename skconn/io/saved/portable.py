"""Copies of a model that depend on nothing of the machine that fitted it, and hold arrays in place of objects."""

from collections.abc import Callable
from copy import copy
from inspect import signature
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.stats.distributions import rv_frozen
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from skconn._utils.extras import needs_extra

_SCORERS = "sklearn.metrics._scorer"
_KIND = "skconn_kind"
_IMAGE_PARAMETERS = ("mask", "atlas")


def to_portable(model: BaseEstimator) -> BaseEstimator:
    """Return a copy for the CPU, without caches, with images, tables and the like as dicts."""

    def convert(key: Any, value: Any) -> Any:
        if key in _IMAGE_PARAMETERS and (isinstance(value, str | PathLike) or hasattr(value, "get_fdata")):
            return _pack_image(value)
        if isinstance(value, pd.DataFrame):
            return {_KIND: "table", "data": value.to_numpy(), "index": list(value.index), "columns": list(value)}
        if isinstance(value, pd.Series):
            return {_KIND: "column", "data": value.to_numpy(), "index": list(value.index), "name": value.name}
        if isinstance(value, rv_frozen):
            return {_KIND: "distribution", "name": value.dist.name, "args": value.args, "options": value.kwds}
        if isinstance(value, MetadataRequest):
            methods = {name: part.requests for name, part in vars(value).items() if hasattr(part, "requests")}
            return {_KIND: "requests", "methods": methods}
        if isinstance(value, pd.Index):
            return value.to_numpy()
        if isinstance(value, range):
            return list(value)
        if isinstance(value, dict) and any(isinstance(label, bool | np.bool_) for label in value):
            return {int(label): weight for label, weight in value.items()}  # skops would read False back as True.
        return _on_this_machine(key, value, "cpu")

    return _rebuild(None, model, convert)


def from_portable(model: BaseEstimator, device: str, upgrade: Callable[[Any], None] | None = None) -> BaseEstimator:
    """Undo `to_portable`, for a device, and `upgrade` each of our estimators from the inside out."""

    def finish(part: Any) -> None:
        if isinstance(part, BaseEstimator):  # A later release, of scikit-learn too, may have further parameters.
            for name, parameter in signature(type(part)).parameters.items():
                if parameter.default is not parameter.empty and not hasattr(part, name):
                    setattr(part, name, parameter.default)
        if upgrade and type(part).__module__.startswith("skconn."):
            upgrade(part)

    def convert(key: Any, value: Any) -> Any:
        if isinstance(value, dict) and _KIND in value:
            return _UNPACKERS[value.pop(_KIND)](**value)
        return _on_this_machine(key, value, device)

    return _rebuild(None, model, convert, finish)


def _on_this_machine(key: Any, value: Any, device: str) -> Any:
    """A cache is never taken from a file, since joblib unpickles what it finds there."""
    return {"device": device, "memory": None}.get(key, value)


def _rebuild(key: Any, value: Any, convert: Callable[[Any, Any], Any], finish: Callable | None = None) -> Any:
    """Copy nested estimators and containers, passing each value through `convert` with its attribute's name."""
    value = convert(key, value)
    if isinstance(value, BaseEstimator) or type(value).__module__ == _SCORERS:
        value = copy(value)
        vars(value).pop("_seen_subjects", None)
        vars(value).update({name: _rebuild(name, part, convert, finish) for name, part in vars(value).items()})
        if finish:
            finish(value)
    elif type(value) in (dict, Bunch):
        value = copy(value)
        value.update({name: _rebuild(None, part, convert, finish) for name, part in value.items()})
    elif type(value) in (list, tuple):
        value = type(value)(_rebuild(None, part, convert, finish) for part in value)
    return value


def _pack_image(source: Any) -> dict[str, Any]:
    from skconn.patches.images import Image

    image = Image(source, "A mask or atlas", n_dims=3)
    return {_KIND: "image", "voxels": image.read(), "affine": image.affine}


def _unpack_image(voxels: np.ndarray, affine: np.ndarray) -> Any:
    with needs_extra("images"):
        from nibabel import Nifti1Image

    return Nifti1Image(voxels, affine, dtype=voxels.dtype)


def _unpack_distribution(name: str, args: tuple, options: dict) -> Any:
    if not isinstance(family := getattr(stats, name, None), stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not one of scipy's distributions")
    return family(*args, **options)


def _unpack_requests(methods: dict[str, dict]) -> MetadataRequest:
    request = MetadataRequest(owner="a loaded model")
    for method, requests in methods.items():
        if hasattr(part := vars(request).get(method), "requests"):
            part.requests.update(requests)
    return request


_UNPACKERS: dict[str, Callable] = {
    "image": _unpack_image,
    "table": pd.DataFrame,
    "column": pd.Series,
    "distribution": _unpack_distribution,
    "requests": _unpack_requests,
}
