"""What all readers share: the size limit, lines of text, the spelling of cells, and errors that name the file."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

MAX_FILE_BYTES = 100_000_000
MISSING = frozenset({"", "n/a", "na", "nan", "-nan", "#n/a", "<na>", "null"})

_NUMBER = re.compile(r"\s*[+-]?(?:(?:\d+\.?|\d*[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)\s*", re.IGNORECASE)


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put a file's name before any error about its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, BadZipFile, csv.Error) as error:
        raise ValueError(f"{path}: the file is truncated or damaged ({error}). Write it again.") from None


def check_size(n_bytes: int) -> None:
    """Refuse a file whose size, packed or unpacked, is past the limit."""
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"the file is too large: the size limit is {MAX_FILE_BYTES // 10**6} MB, also when unpacked. "
            "Give signals of regions, not of voxels, with one scan a file."
        )


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, which may be gzipped. The last is empty if the file ends with a line end."""
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            content = file.read(MAX_FILE_BYTES + 1)
        check_size(len(content))
    else:
        content = path.read_bytes()
    text = _decode(content).replace("\N{MINUS SIGN}", "-")
    for sign in "\0\N{REPLACEMENT CHARACTER}":
        if sign in text:
            line = len(text[: text.index(sign) + 1].splitlines())
            raise ValueError(f"line {line} is not text. Save the file as UTF-8 (Excel: 'CSV UTF-8').")
    return text.splitlines() + [""] * text.endswith(("\n", "\r"))


def _decode(content: bytes) -> str:
    """Read what is not UTF-8 as Excel's plain "CSV" on Windows. Its accented letters are all but never valid UTF-8."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        marks = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16", codecs.BOM_UTF8[:2]: "utf-8-sig"}
        return content.decode(marks.get(content[:2], "cp1252"), errors="replace")


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def to_number(cell: str) -> float:
    """Return a cell's number, or NaN if it is none."""
    return float(cell.replace(",", ".")) if is_number(cell) else float("nan")


def is_text(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a mark for a missing one."""
    return not is_number(cell) and cell.strip().lower() not in MISSING


def name_key(name: str) -> str:
    """Return a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
