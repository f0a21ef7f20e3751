"""Writing files whole or not at all, and tables that are safe to open in a spreadsheet."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from skconn._utils.extras import needs_extra

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".tsv", ".csv", ".xlsx")

_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


@contextmanager
def atomic_write(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` only if the block succeeds.

    Parameters
    ----------
    path : str or Path
        Missing folders are made.
    overwrite : bool, default=False
        Replace an existing file instead of raising `FileExistsError`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder, atomic_write(f"{folder}/notes.txt") as draft:
    ...     draft.write_text("done")
    4
    """
    path = Path(path)
    check_output(path, overwrite)
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _scratch_folder(path.parent) as folder:
            draft = folder / path.name
            yield draft
            check_output(path, overwrite)
            draft.replace(path)


def write_table(frame: "pd.DataFrame", path: str | Path, overwrite: bool = False) -> None:
    """Write a table atomically, without its index and with ``n/a`` for missing values.

    In a workbook all text stays as it is, also ``007`` or ``1-2``. The other formats have no types, so there text
    that a spreadsheet would run as a formula gets a leading apostrophe, in cells and in column names.

    Parameters
    ----------
    frame : DataFrame
    path : str or Path
        Ends in ``.tsv``, ``.csv`` or, with the ``io`` extra, ``.xlsx``.
    overwrite : bool, default=False
        Replace an existing file instead of raising `FileExistsError`.
    """
    check_output(Path(path), overwrite, TABLE_SUFFIXES)
    suffix = Path(path).suffix.lower()
    with atomic_write(path, overwrite) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, draft)
        else:
            safe = frame.rename(columns=defuse)
            for index, dtype in enumerate(safe.dtypes):
                if dtype.kind in "OU":
                    safe.isetitem(index, safe.iloc[:, index].map(defuse))
            safe.to_csv(draft, sep="," if suffix == ".csv" else "\t", index=False, na_rep="n/a", lineterminator="\n")


def check_output(path: Path, overwrite: bool, suffixes: Sequence[str] = ()) -> None:
    """Refuse a path that cannot or must not be written. Call it before long work."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    check_folder(path.parent, path)
    if path.suffix.lower() == ".xlsx":
        with needs_extra("io"):
            import openpyxl  # noqa: F401


def check_folder(folder: Path, target: Path) -> None:
    """Refuse a `target` in a folder that takes no files and cannot be made. Only a trial tells, on a network disk."""
    nearest = next(parent for parent in [folder.absolute(), *folder.absolute().parents] if parent.exists())
    try:
        with _scratch_folder(nearest):
            pass
    except OSError as error:
        raise PermissionError(f"{target} cannot be written: {nearest} is not a writable folder.") from error


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Not from `tempfile`, whose folders are private: on Windows a file made in one stays so when it moves out.

    There `tempfile` also takes a refusal for a clash of names, and goes on trying others.
    """
    folder = parent / f".skconn-{token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's errors name the draft, or for a full disk nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None or not (error.filename is None or ".skconn-" in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    import pandas as pd

    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False, na_rep="n/a")
        for row in writer.book.active.rows:
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl takes a leading = for a formula, and #N/A for an error.


def defuse(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    # The csv module leaves a lone carriage return unquoted, so what follows it would start a row.
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(cell) else text
