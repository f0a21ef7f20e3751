"""Signals in text files: turning rows into numbers, and leaving out the columns that are no regions."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from skconn.data.scans import Scan
from skconn.io.files import is_number, is_text, name_key, read_lines, to_number
from skconn.io.text_layout import MIN_RISING, Rows, find_layout

_INDEX_NAME = re.compile(
    r"index|unnamed: \d+|frames?|volumes?|time ?(points?|[(_]s\w*\)?)?|file|sub-brick|(subject|participant)(_id)?",
    re.IGNORECASE,
)
# A word, a path, AFNI's 0[?], a time or a date; but not a number with a unit.
_ROW_LABEL = re.compile(r"[^\W\d]|.*[/\[:]|\d+[_-]\w|\d+[a-z]{3}", re.IGNORECASE)


def read_text_scan(path: Path, transpose: bool) -> Scan:
    """Read a delimited table of signals."""
    lines = read_lines(path)
    rows, header = find_layout(lines)
    if len(lines) in rows:
        _check_last_value(rows)
    row_labels = list(_leading_labels(rows, header))
    if row_labels:
        rows = {number: row.split("\t", len(row_labels))[-1] for number, row in rows.items()}
        header = header and header[len(row_labels) :]
    values, header = _signals_only(_to_numbers(rows), header)
    if transpose:
        return Scan(*_signals_only(values.T.copy(), row_labels[-1] if row_labels else None))
    for labels in row_labels:
        _check_labels_name_frames(labels)
    return Scan(values, region_names=header)


def _check_last_value(rows: Rows) -> None:
    """Without a final line end, a last value with fewer decimals than all the others was cut short."""
    *others, last = (row.rpartition("\t")[2] for row in rows.values())
    number, row = next(reversed(rows.items()))
    if last.strip(" +-.,0123456789eE") or row.endswith("\t\t") or not any(map(is_number, others)):
        return
    numbers = [cell.strip() for cell in others + row.split("\t")[1:-1] if is_number(cell)]
    decimals = set(map(_count_decimals, numbers))
    # Where a writer drops trailing zeros, two decimals fewer may be chance.
    is_padded = len(decimals) == 1 and any(cell.endswith("0") or "e" in cell for cell in numbers)
    if len(numbers) >= MIN_RISING and _count_decimals(last) < min(decimals) - (0 if is_padded else 2):
        raise ValueError(
            f"line {number} ends in {last.strip()!r} with no line end, so the file looks truncated. "
            "Write it again, or add the line end if that value is whole."
        )


def _count_decimals(cell: str) -> int:
    return len(cell.strip().replace(",", ".").partition(".")[2])


def _leading_labels(rows: Rows, header: list[str] | None) -> Iterator[list[str]]:
    """Yield the columns of text before the numbers. One word all the way down may instead mean 'missing'."""
    for column in range(next(iter(rows.values())).count("\t")):
        cells = (row.split("\t", column + 1)[column].strip() for row in rows.values())
        labels = list(takewhile(lambda cell: is_text(cell) and _ROW_LABEL.match(cell), cells))
        if len(labels) < len(rows):
            return
        if len(set(labels)) == 1 and not (header and _INDEX_NAME.fullmatch(header[column])):
            return
        yield labels


def _check_labels_name_frames(labels: list[str]) -> None:
    stems = {re.sub(r"\d", "", name_key(label)) for label in labels}
    if len(stems) > 2 or stems & {"roi", "region", "parcel"}:
        raise ValueError(
            f"its rows are named like regions ({labels[0]!r}, {labels[-1]!r}), so it looks stored regions by frames. "
            "If so, pass transpose=True; if not, remove that column."
        )


def _to_numbers(rows: Rows) -> np.ndarray:
    # pandas pays a price for each column, so it gets all cells as one.
    column = "\n".join([*rows.values(), ""]).replace("\t", "\n")
    if "," in column and "." in column:
        _refuse_first(rows, "which has a comma while other values have a point", lambda cell: "," in cell)
    source = io.BytesIO(column.replace(",", ".").encode())
    try:
        frame = pd.read_csv(source, names=[0], dtype=float, skip_blank_lines=False, skipinitialspace=True)
        return frame.to_numpy().reshape(len(rows), -1)
    except ValueError:
        _refuse_first(rows, "which is not a number", is_text)
        return np.array([[to_number(cell) for cell in row.split("\t")] for row in rows.values()])


def _refuse_first(rows: Rows, reason: str, is_wrong: Callable[[str], bool]) -> None:
    for number, row in rows.items():
        for cell in filter(is_wrong, row.split("\t")):
            raise ValueError(
                f"line {number} has {cell.strip()[:40]!r}, {reason}. "
                "Write numbers without units or thousands separators, and n/a for a missing one."
            )


def _signals_only(values: np.ndarray, names: list[str] | None) -> tuple[np.ndarray, list[str] | None]:
    """Leave out the columns that count frames, or are unnamed padding."""
    kept = list(range(values.shape[1]))
    while len(kept) > 1 and _counts_frames(values[:, kept[0]]) and not _counts_frames(values[:, -1]):
        del kept[0]
    if names:
        for column in (column for column in kept if not names[column]):
            if not np.isnan(values[:, column]).all() and (column > 0 or not (np.diff(values[:, 0]) > 0).all()):
                raise ValueError(f"the header has no name for column {column + 1}, which is no index. Name it.")
        kept = [column for column in kept if names[column] and not _INDEX_NAME.fullmatch(names[column])]
    return values.take(kept, axis=1), names and [names[column] for column in kept]


def _counts_frames(column: np.ndarray) -> bool:
    """Tell an index, or a column of times, from a signal. An index has gaps where frames were dropped."""
    steps = column[1:] - column[:-1]
    if len(column) < 3 or not steps.min() > 0:
        return False
    if len(column) < MIN_RISING:
        return column[0] in (0, 1) and steps.min() == steps.max() == 1
    return steps.max() < 1.2 * steps.min() or bool((column == column.round()).all())
