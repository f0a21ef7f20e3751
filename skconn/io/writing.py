"""Writing files whole or not at all, and tables that are safe to open in a spreadsheet."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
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
    >>> with TemporaryDirectory() as folder, atomic_write(f"{folder}/notes.txt") as draft:
    ...     draft.write_text("done")
    4
    """
    path = Path(path)
    _check_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".skconn-") as folder:
        draft = Path(folder, path.name)
        yield draft
        _check_free(path, overwrite)
        draft.replace(path)


def write_table(frame: "pd.DataFrame", path: str | Path, overwrite: bool = False) -> None:
    """Write a table atomically, without its index and with ``n/a`` for missing values.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, in cells and in column names.

    Parameters
    ----------
    frame : DataFrame
    path : str or Path
        Ends in ``.csv`` or ``.tsv``.
    overwrite : bool, default=False
        Replace an existing file instead of raising `FileExistsError`.
    """
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    if separator is None:
        raise ValueError(f"{path}: a table's name must end in .csv or .tsv.")
    safe = frame.apply(_defuse_column).rename(columns=_defuse)
    with atomic_write(path, overwrite) as draft:
        safe.to_csv(draft, sep=separator, index=False, na_rep="n/a", lineterminator="\n")


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or ask to overwrite it.")


def _defuse_column(column: "pd.Series") -> "pd.Series":
    return column.map(_defuse) if column.dtype.kind in "OU" else column


def _defuse(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The csv module leaves a lone carriage return unquoted, so what follows it would start a row.
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(cell) else text
