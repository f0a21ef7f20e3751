"""Finished folds on disk, under keys that change with anything that could change a result."""

import inspect
import json
import sys
import warnings
from hashlib import sha1
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher
from sklearn.base import clone

import skconn
from skconn.benchmark.cohort import Cohort
from skconn.benchmark.folds import Split
from skconn.io.writing import atomic_write, check_folder

_LIBRARIES = ["numpy", "scikit-learn", "scipy", "torch"]


class FoldStore:
    """A folder with a JSON file of predictions for each finished fold of a cohort."""

    def __init__(self, folder: str | PathLike, cohort: Cohort, models: dict[str, Any]) -> None:
        self._folder = Path(folder).expanduser()
        check_folder(self._folder, self._folder)
        versions = [skconn.__version__, *map(version, _LIBRARIES)]
        setting = fingerprint([cohort.X, np.asarray(cohort.y), cohort.target_names, cohort.targets.subjects, versions])
        # A clone drops what an earlier fit left, and keeps fitted parameters such as a pretrained model.
        self._keys = {name: fingerprint([setting, clone(model)]) for name, model in models.items()}

    def read(self, model: str, split: Split) -> dict[str, Any] | None:
        """Return a fold's outcome, or None where it is absent or damaged."""
        try:
            return json.loads(self._path(model, split).read_bytes())
        except OSError, ValueError:
            return None

    def write(self, model: str, split: Split, outcome: dict[str, Any]) -> None:
        """Keep a fold's outcome. A failure costs only the means to resume, so the run goes on."""
        try:
            with atomic_write(self._path(model, split), overwrite=True) as draft:
                draft.write_text(json.dumps(outcome))
        except OSError as error:
            warnings.warn(f"A fold was scored, but could not be stored. {error}", stacklevel=2)

    def _path(self, model: str, split: Split) -> Path:
        return self._folder / f"{fingerprint([self._keys[model], split.train, split.test])}.json"


def fingerprint(value: Any) -> str:
    """Return a digest of a value's whole content."""
    return _ContentHasher().hash(value)


class _ContentHasher(NumpyHasher):
    """joblib knows functions and classes by name alone, which does not tell two lambdas or two drafts apart."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1")
        self._seen: dict[Any, int] = {}
        self._sources: dict[str, str] = {}

    def save(self, obj: Any) -> None:
        if isinstance(obj, CodeType):
            obj = (obj.co_code, obj.co_consts, obj.co_names)
        elif isinstance(obj, ModuleType):
            obj = obj.__name__
        elif isinstance(obj, FunctionType | type) and (obj.__module__ == "__main__" or "<" in obj.__qualname__):
            obj = self._seen[obj] if obj in self._seen else self._definition(obj)
        elif isinstance(obj, FunctionType | type):
            obj = (obj.__module__, obj.__qualname__, self._source(obj.__module__))
        super().save(obj)

    def _source(self, module: str) -> str:
        if module not in self._sources:
            path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
            self._sources[module] = sha1(path.read_bytes()).hexdigest() if path.suffix == ".py" else ""
        return self._sources[module]

    def _definition(self, obj: FunctionType | type) -> tuple:
        self._seen[obj] = len(self._seen)
        if isinstance(obj, type):
            return obj.__name__, obj.__bases__, [part for part in vars(obj).values() if inspect.isfunction(part)]
        used = inspect.getclosurevars(obj)
        return obj.__code__, obj.__defaults__, obj.__kwdefaults__, used.nonlocals, used.globals
