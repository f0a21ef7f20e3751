"""Writing and reading the archive."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import skconn
from skconn._utils.extras import needs_extra
from skconn.io.saved import version_1
from skconn.io.saved.allow_list import full_name, is_allowed, named_types, relocate
from skconn.io.saved.portable import from_portable, to_portable
from skconn.io.writing import atomic_write

with needs_extra("io"):
    import skops.io

FORMAT_VERSION = 2
MAX_BYTES = 2**31
_MANIFEST, _SCHEMA = "skconn.json", "schema.json"


def save_model(model: BaseEstimator, path: str | Path, overwrite: bool = False, *, trusted: Collection = ()) -> None:
    """Save a fitted estimator or pipeline through skops, with no code and no subject's signals or graphs.

    Needs the ``io`` extra.

    Parameters
    ----------
    model : estimator
        Made of skconn's estimators, and of scikit-learn's pipelines, searches, scalers and linear models.
    path : str or Path
        By convention it ends in ``.skops``.
    overwrite : bool, default=False
        Replace an existing file instead of raising `FileExistsError`.
    trusted : list of classes or functions, optional
        Other parts to allow, which you know to keep no training data. `load_model` needs the same list.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skconn.benchmark import make_model
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=20, n_regions=6, random_state=0)
    >>> with TemporaryDirectory() as folder:
    ...     save_model(make_model("tangent").fit(cohort.scans, cohort.labels), f"{folder}/model.skops")
    ...     load_model(f"{folder}/model.skops").predict_proba(cohort.scans).shape
    (20, 2)
    """
    check_is_fitted(model)
    with atomic_write(path, overwrite) as draft:
        archive = ZipFile(BytesIO(skops.io.dumps(to_portable(model))))
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        schema = json.loads(archive.read(_SCHEMA))
        if refused := _refused(named_types(schema), trusted):
            raise ValueError(
                f"The model holds {refused}, which may keep subjects' data or run code, so it was not saved. "
                "Replace that part, or list it in trusted if you know that it is safe."
            )
        relocate(schema, saving=True)
        manifest = {"format_version": FORMAT_VERSION, "skconn": skconn.__version__}
        _copy(archive, draft, {_SCHEMA: schema, _MANIFEST: manifest}, ZIP_DEFLATED)


def load_model(path: str | Path, *, device: str = "cpu", trusted: Collection = ()) -> Any:
    """Load a model that `save_model` wrote, without running code from the file.

    Parameters
    ----------
    path : str or Path
    device : str, default="cpu"
        Where the model's networks run, wherever they were trained.
    trusted : list of classes or functions, optional
        Parts to allow beyond skconn's list.

    Raises
    ------
    ValueError
        If the file is damaged, of a newer format, larger than 2 GiB, or holds a part that is not allowed.
    """
    _check_size(path, Path(path).stat().st_size)
    content = Path(path).read_bytes()
    with _reporting_damage(path):
        archive = ZipFile(BytesIO(content))
    _check_size(path, sum(member.file_size for member in archive.infolist()))
    with _reporting_damage(path):
        manifest = json.loads(archive.read(_MANIFEST))
        is_newer = manifest["format_version"] > FORMAT_VERSION
    if is_newer:
        raise ValueError(
            f"{path} has format version {manifest['format_version']}, and skconn {skconn.__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade skconn."
        )
    with _reporting_damage(path):
        relocate(schema := json.loads(archive.read(_SCHEMA)), saving=False)
        types = named_types(schema)
    if refused := _refused(types, trusted):
        raise ValueError(
            f"{path} holds {refused}, which skconn does not load. If it is from a newer skconn, upgrade; "
            "if you know that it is safe, list it in trusted."
        )
    with _reporting_damage(path):
        _copy(archive, relocated := BytesIO(), {_SCHEMA: schema}, ZIP_STORED)
        model = skops.io.loads(relocated.getvalue(), trusted=[name for name, _ in types])
        model = from_portable(model, device, version_1.upgrade if manifest["format_version"] == 1 else None)
        check_is_fitted(model)
        return model


def _copy(archive: ZipFile, target: Path | BytesIO, documents: dict[str, Any], compression: int) -> None:
    """Copy an archive, with these JSON members added or replaced."""
    with ZipFile(target, "w", compression, compresslevel=1) as copy:
        for name in dict.fromkeys([*archive.namelist(), *documents]):
            copy.writestr(name, json.dumps(documents[name]) if name in documents else archive.read(name))


def _refused(types: set[tuple[str, str]], trusted: Collection) -> str:
    names = set(map(full_name, trusted))
    return ", ".join(sorted({name for name, loader in types if not is_allowed(name, loader, names)}))


def _check_size(path: str | Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"{path} takes {n_bytes:,} bytes; a model may take at most {MAX_BYTES:,}.")


@contextmanager
def _reporting_damage(path: str | Path) -> Iterator[None]:
    """A damaged archive can raise nearly anything in zipfile, json, numpy or skops."""
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or was not written by skconn.io.save_model. Get a fresh copy. ({error})"
        ) from error
