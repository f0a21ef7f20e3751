"""Labels and covariates as people type them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from skconn.data.covariates import is_site
from skconn.io.files import MISSING
from skconn.io.notes import Report
from skconn.io.participants import Row, tidy

# ABIDE and ADHD-200 mark missing values with these numbers.
_MISSING = MISSING | {"-", "?", "-999", "-9999", "-999.0", "-9999.0"}
_NOT_YET = re.compile(r"pending|tb[acd]|withheld|#[A-Z/0]+[!?]", re.IGNORECASE)
# Among words, these may be a class.
_UNKNOWN = re.compile(r"unk(nown)?|missing|none|refused|not? .*", re.IGNORECASE)
_WITH_POINT, _WITH_COMMA = (
    re.compile(rf"[+-]?(?=\D?\d)(\d*|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)({point}\d*)?(e[+-]?\d+)?", re.IGNORECASE)
    for point, thousands in ((r"\.", ","), (",", "."))
)


def read_column(column: str, rows: Sequence[Row], report: Report) -> list[Any]:
    """Return a column's value in each row: numbers, or text with each word in its most common case; NaN if missing."""
    raw = [row.cells.get(column, "") for row in rows]
    cells = list(map({cell: tidy(cell) for cell in set(raw)}.get, raw, raw, strict=True))
    missing = _MISSING - {"-"} if "+" in cells else _MISSING
    counts = Counter({cell: count for cell, count in Counter(cells).items() if cell.lower() not in missing})
    unknown = list(filter(_NOT_YET.fullmatch, counts))
    for cell in unknown:
        del counts[cell]
    words = [cell for cell in counts if not (_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))]
    try:
        n_numbers = counts.total() - sum(counts[word] for word in words)
        if words and (
            is_site(column) or sum(counts[word] for word in words if not _UNKNOWN.fullmatch(word)) >= n_numbers
        ):
            values = _as_words(column, counts, report)
        else:
            unknown += words
            for word in (word for word in words if re.search(r"\d", word)):
                raise _CellError(word, "Write a number, or n/a.")
            values = _as_numbers(column, [cell for cell in counts if cell not in words], report)
    except _CellError as error:
        cell, mend = error.args
        raise ValueError(
            f"{rows[cells.index(cell)].where} has {cell!r} among the numbers of column {column!r}. {mend}"
        ) from None
    report.tell(f"Read as missing in column {column!r}", *map(repr, unknown))
    return [values.get(cell, np.nan) for cell in cells]


class _CellError(Exception):
    """The cell, and what to do."""


def _as_numbers(column: str, cells: list[str], report: Report) -> dict[str, Any]:
    """A cell such as 1,227 can be read two ways, so the column's other cells decide."""
    readings = {
        cell: {
            point: float(re.sub(f"[{thousands} ']", "", cell).replace(",", "."))
            for point, thousands, style in ((".", ",", _WITH_POINT), (",", ".", _WITH_COMMA))
            if style.fullmatch(cell)
        }
        for cell in cells
    }
    numbers = {cell: min(ways.values()) for cell, ways in readings.items() if len(set(ways.values())) == 1}
    points = {point for ways in readings.values() if len(ways) == 1 for point in ways} or {"."}
    has_hundreds = any(abs(number) >= 100 for number in numbers.values())
    for cell in (cell for cell in cells if cell not in numbers):
        mark, other = (",", ".") if "," in cell else (".", ",")
        if mark in points and (mark == "." or other not in points):
            numbers[cell] = readings[cell][mark]
        elif has_hundreds:
            numbers[cell] = readings[cell][other]
            report.tell(f"Read as thousands in column {column!r}", repr(cell))
        else:
            raise _CellError(cell, f"Its {mark!r} may mark thousands or decimals. Write all numbers as in 1227.5.")
    return {
        cell: int(number) if number.is_integer() and abs(number) < 2**53 else number for cell, number in numbers.items()
    }


def _as_words(column: str, counts: Counter[str], report: Report) -> dict[str, Any]:
    spellings: dict[str, list[str]] = {}
    for cell, _ in counts.most_common():
        spellings.setdefault(normalize("NFKC", cell).casefold().rstrip("."), []).append(cell)
    variants = {key: cells for key, cells in spellings.items() if len(cells) > 1}
    # Genotypes differ only in case.
    if any(
        re.fullmatch(r"((.)\2)+|(.)/\3", key) or len(spellings) == 1 <= len(key) < len(variants[key])
        for key in variants
    ):
        report.tell(
            f"Kept apart in column {column!r}, though they differ only in case", *map(" / ".join, variants.values())
        )
        return {cell: cell for cell in counts}
    report.tell(
        f"Merged in column {column!r}", *(f"{' and '.join(cells[1:])} into {cells[0]}" for cells in variants.values())
    )
    return {cell: cells[0] for cells in spellings.values() for cell in cells}
