"""What all readers share: what they return, the size limit, lines and cells of text, and errors that name the file."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from charset_normalizer import from_bytes

MAX_FILE_BYTES = 100_000_000
MISSING = frozenset({"", "n/a", "na", "nan", "-nan", "#n/a", "<na>", "null"})
NOT_TEXT = "it is not text. Save the file as UTF-8 (Excel: 'CSV UTF-8')."

_NUMBER = re.compile(r"\s*[+-]?(?:(?:\d+\.?|\d*[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)\s*", re.IGNORECASE | re.ASCII)
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d\S* +-?\d+,\d")
# What spreadsheets write: UTF-8, "Unicode text", and the plain CSV of Windows in the West.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Content(NamedTuple):
    """What a file says of one recording."""

    values: np.ndarray  # (n_frames, n_regions), or a matrix over the regions
    names: Sequence[str] | None = None
    positions: np.ndarray | None = None
    tr: float | None = None
    n_empty: int = 0  # columns after the last value, which are padding unless other files fill them


class NoSignalsError(ValueError):
    """A file holds something else, such as a list of ids."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put a file's name before any error about its content."""
    try:
        yield
    except ValueError as error:
        raise (NoSignalsError if isinstance(error, NoSignalsError) else ValueError)(f"{path}: {error}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, BadZipFile, csv.Error) as error:
        raise ValueError(f"{path}: the file is truncated or damaged ({error}). Write it again.") from None


@contextmanager
def expecting(kind: str) -> Iterator[None]:
    """Binary formats' libraries raise a dozen kinds of error on a damaged file."""
    try:
        yield
    except _TooLargeError:
        raise
    except Exception as error:
        raise ValueError(f"the file is truncated or damaged, or is not {kind} ({error}).") from None


class _TooLargeError(ValueError):
    pass


def check_size(n_bytes: float, n_scans: int = 1) -> None:
    """Refuse content whose size, packed or unpacked, is past the limit."""
    if n_bytes > n_scans * MAX_FILE_BYTES:
        raise _TooLargeError(
            f"the file is too large: the size limit is {n_scans * MAX_FILE_BYTES // 10**6} MB, also when unpacked. "
            "Give signals of regions, not of voxels, with one scan a file."
        )


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, which may be gzipped. The last is empty if the file ends with a line end."""
    check_size(path.stat().st_size)
    with gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb", buffering=0) as file:
        content = file.read(MAX_FILE_BYTES + 1 if isinstance(file, gzip.GzipFile) else -1)
    check_size(len(content))
    # Numbers are no prose, so no sample is judged: the first encoding that fits wins.
    decoded = from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if decoded is None:
        raise NoSignalsError(NOT_TEXT)
    text = str(decoded).replace("\N{MINUS SIGN}", "-")
    return text.splitlines() + [""] * text.endswith(("\r", "\n")) if "\r" in text else text.split("\n")


def find_separator(lines: Iterable[str]) -> str:
    """Return the tab, semicolon or comma that parts the most lines, or else a space."""
    counts = dict.fromkeys("\t;,", 0)
    for line in lines:
        bare = (_QUOTED.sub("x", line) if '"' in line else line).strip()
        if "," in bare or ";" in bare:
            bare = re.sub(r"\s*([,;])\s*", r"\1", bare)
        counts["\t"] += "\t" in bare or (" " not in bare and "," not in bare and ";" not in bare and "\t" in line)
        counts[";"] += ";" in bare
        counts[","] += "," in bare and not _SPACED_DECIMAL_COMMAS.search(bare)
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "


def split_cells(line: str, separator: str) -> list[str]:
    """Return a line's cells, which may be padded with spaces."""
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    line = line if separator == "\t" else line.replace("\t", " ").strip()
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def filled_width(cells: Sequence[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a mark for a missing one."""
    return not is_number(cell) and cell.strip().lower() not in MISSING


def name_key(name: str) -> str:
    """Return a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
