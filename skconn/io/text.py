"""A table of numbers in a text file, with its header and its columns of labels."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from skconn.io.columns import MIN_RISING, Header
from skconn.io.files import (
    MISSING,
    NOT_TEXT,
    NoSignalsError,
    filled_width,
    find_separator,
    is_number,
    is_text,
    read_lines,
    split_cells,
)

# Excel's error values also start with #.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|```)")
# A word, a path, AFNI's 0[?], a time or a date; but not a number with a unit.
_LABEL = re.compile(r"\s*([^\W\d]|['=]|.*[/\[:]|\d+[_-]\w|\d+[a-z]{3})", re.IGNORECASE)
_LETTERS = "/[:_" + ascii_letters.replace("e", "")
_AS_NAN = {spell(mark): "nan" for mark in MISSING for spell in (str.lower, str.upper, str.title)}
_HOW_TO_WRITE = "Write numbers without units or thousands separators, and n/a for a missing one."

Lines = tuple[tuple[int, str], ...]  # with their numbers


class Table(NamedTuple):
    """The numbers, with NaN in the columns of labels."""

    values: np.ndarray
    header: Header
    labels: dict[int, list[str]]  # by column
    n_empty: int  # columns of padding that were cut from the end


def read_table(path: Path) -> Table:
    """Read a delimited table, without its titles and comments."""
    lines = read_lines(path)
    rows = dict(enumerate(lines, 1))
    suspects = [number for number, line in rows.items() if line < "+" or line[0] == "`"]  # most start with a number
    comments = {n: rows.pop(n) for n in suspects if _COMMENT.match(rows[n]) or not rows[n].strip(" ")}
    while rows and not next(reversed(rows.values())).strip(' \t,;"'):
        rows.popitem()
    # A long line in the later half is neither a title nor a censored frame.
    longest = max(list(rows.values())[len(rows) // 2 :], key=len, default="")
    if "\0" in longest:
        raise NoSignalsError(NOT_TEXT)
    separator = find_separator([longest if '"' in longest else longest[-200:]])
    sample = split_cells(longest, separator)
    above = [(n, rows.pop(n)) for n in list(takewhile(lambda n: not _is_data(rows[n], separator, sample), rows))]
    if len(rows) < 2 or not any(map(is_number, sample)):
        raise NoSignalsError("found no table of numbers. A scan has a row a frame and a column a region.")

    first, width = next(iter(rows)), filled_width(sample)
    numbered = [(first, rows.pop(first))] if _is_header_of_numbers(rows[first], separator, sample, bool(above)) else []
    remarks = [(number, line.lstrip(" #")) for number, line in comments.items() if number < first and line]
    header = _header(tuple(above), tuple(numbered), tuple(remarks), separator, width)
    if header and len(header) == width - 1 == filled_width(split_cells(next(iter(rows.values())), separator)) - 1:
        header = ("", *header)  # R writes no name above its row names.
    labels = _label_columns(header, [longest, next(iter(rows.values())), rows[max(rows)]], separator)
    try:
        plain = [(row.replace("n/a", "nan") if "/" in row else row).rstrip(separator) for row in rows.values()]
        table = _parse(plain, separator.strip() or None, width, header, labels, len(sample) - width)
    except ValueError:
        table = _parse_untidy(rows, separator, header, labels)
    if len(lines) in rows and table.values[-1, -1] != 1:  # as a matrix ends
        _check_last_value(rows, separator)
    return table


def _label_columns(header: Header, lines: list[str], separator: str) -> list[int]:
    """Find the columns of words in a few rows. Without a header, one word all the way down may mean 'missing'."""
    if not any(mark in lines[0] for mark in _LETTERS):
        return []
    columns = enumerate(zip(*(split_cells(line, separator) for line in lines), strict=False))
    return [k for k, cells in columns if all(map(_is_label, cells)) and (header or len(set(cells)) > 1)]


def _is_label(cell: str) -> bool:
    return _LABEL.match(cell) is not None and is_text(cell)


def _parse(
    rows: list[str], delimiter: str | None, width: int, header: Header, labelled: list[int], n_empty: int
) -> Table:
    labels: dict[int, list[str]] = {column: [] for column in labelled}
    converters: Any = {column: partial(_collect, cells) for column, cells in labels.items()}
    values = np.loadtxt(rows, delimiter=delimiter, comments=None, quotechar='"', ndmin=2, converters=converters or None)
    if values.shape != (len(rows), width) or (header and len(header) != width):
        raise ValueError(f"the header has {len(header or ())} names, but the rows have {width} values.")
    return Table(values, header, labels, n_empty)


def _collect(cells: list[str], cell: str) -> float:
    cells.append(cell.strip())
    return np.nan


def _parse_untidy(lines: dict[int, str], separator: str, header: Header, labels: list[int]) -> Table:
    """Rewrite quotes, missing values, padding and decimal commas as NumPy reads them, or name the faulty line."""
    rows = {number: list(map(str.strip, split_cells(line, separator))) for number, line in lines.items()}
    # A censored frame may be written as its index alone, so such rows have no vote.
    widths = Counter(width for width in map(filled_width, rows.values()) if width > 1)
    if separator == "\t" and len(widths) > 1:
        # Two tabs enclose a missing value, unless the rows are equally long without such gaps.
        squeezed = {number: list(filter(None, cells)) for number, cells in rows.items() if filled_width(cells) > 1}
        if len(others := Counter(map(len, squeezed.values()))) == 1:
            rows, widths = rows | squeezed, others
    room, width = max(map(len, rows.values())), max(widths, key=widths.__getitem__, default=1)
    if header and width < len(header) <= room:
        width = len(header)
    elif header and len(header) > width:
        header = tuple(filter(None, header))
    for number, cells in rows.items():
        if any(cells) and not filled_width(cells) <= width <= len(cells):
            raise ValueError(
                f"line {number} has {filled_width(cells)} values, where other lines have {width}. "
                "The file is truncated or ragged; write it again."
            )
    rows = {number: cells[:width] for number, cells in rows.items() if len(cells) >= width}
    while separator == "\t" and not (header or labels or any(cells[0] for cells in rows.values())):
        rows, room, width = {number: cells[1:] for number, cells in rows.items()}, room - 1, width - 1
    tidy = ["\t".join(map(_AS_NAN.get, cells, cells, strict=True)) for cells in rows.values()]
    if any("," in row for row in tidy):
        _check_decimal_commas(rows, labels)
        tidy = [row.replace(",", ".") for row in tidy]
    try:
        return _parse(tidy, "\t", width, header, labels, room - width)
    except ValueError:
        _refuse_first(rows, labels, is_text, "which is not a number")
        raise


def _check_decimal_commas(rows: dict[int, list[str]], labels: list[int]) -> None:
    text = "\t".join(cell for cells in rows.values() for k, cell in enumerate(cells) if k not in labels)
    if "." in text:
        _refuse_first(rows, labels, lambda cell: "," in cell, "which has a comma while other values have a point")
    if not re.search(r",(?!\d{3}\b)|\b0,|\d{4},", text) and re.search(r"(^|\t)-?\d{3}(\t|$)", text):
        _refuse_first(rows, labels, lambda cell: "," in cell, "whose comma may mark thousands or decimals")


def _refuse_first(rows: dict[int, list[str]], labels: list[int], is_wrong: Callable[[str], bool], reason: str) -> None:
    for number, cells in rows.items():
        for cell in (cell for column, cell in enumerate(cells) if column not in labels and is_wrong(cell)):
            raise ValueError(f"line {number} has {cell[:40]!r}, {reason}. {_HOW_TO_WRITE}") from None


def _is_data(line: str, separator: str, sample: list[str]) -> bool:
    """A row with text is data too if it has over half as many values as a frame: it has labels, or a fault."""
    n_values, n_cells = _count_values(line, separator)
    return n_values > 0 and (n_values == n_cells or 2 * n_values > max(sum(map(is_number, sample)), n_cells - 1))


@lru_cache(maxsize=8)
def _count_values(line: str, separator: str) -> tuple[int, int]:
    cells = list(filter(str.strip, split_cells(line, separator)))
    is_numbers = len(cells) > 1 and is_number(cells[0]) and is_number(cells[-1])
    return len(cells) if is_numbers else sum(not is_text(cell) for cell in cells), len(cells)


def _is_header_of_numbers(line: str, separator: str, sample: list[str], has_title: bool) -> bool:
    """Tell atlas labels from a first frame. Among whole numbers, only their order can tell."""
    labels = _whole_numbers(line, separator)
    if len(set(labels)) < max(len(labels), MIN_RISING if has_title else 2):
        return False
    frame = [float(cell.replace(",", ".")) for cell in sample[-16:] if is_number(cell)]
    if 2 * sum(not value.is_integer() for value in frame) > sum(map(bool, frame)):
        if len(labels) < MIN_RISING and labels != sorted(labels):
            raise ValueError(f"its first row, {labels}, could be atlas labels or a frame. Give it a header of names.")
        return True
    steps, frame_steps = np.diff(labels), np.diff(frame)
    counts = labels[0] <= 1 and (steps == 1).all() and not (frame_steps == 1).all()
    return bool(counts or (len(labels) >= MIN_RISING and (steps > 0).all() and not (frame_steps > 0).all()))


@lru_cache(maxsize=8)
def _whole_numbers(line: str, separator: str) -> list[int]:
    """Return a line's numbers if all are whole and none is negative, but for a name above the index."""
    cells = split_cells(line, separator)
    cells = cells[not is_number(cells[0]) : filled_width(cells)]
    if not all(is_number(cell) and float(cell.replace(",", ".")) % 1 == 0 and "-" not in cell for cell in cells):
        return []
    return [int(float(cell.replace(",", "."))) for cell in cells]


@lru_cache(maxsize=8)
def _header(above: Lines, numbered: Lines, remarks: Lines, separator: str, width: int) -> Header:
    """Choose the row with the most different names, or else the row of labels, or else a comment that fits."""
    rows = {number: split_cells(line, separator) for number, line in (*above, *numbered, *remarks)}
    # Spaces also split a title into words, so there the count must fit.
    fewest, most = (width - 1, width) if separator == " " else (width // 2 + 1, np.inf)
    names = {number: list(filter(str.strip, rows[number])) for number, _ in above}
    counts = {number: len(set(cells)) for number, cells in names.items() if fewest <= len(cells) <= most}
    best = [number for number, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        raise ValueError(f"line {best[0]} and line {best[1]} could both be the header. Keep one of them.")
    best = best or [n for n, _ in numbered] or [n for n, _ in remarks if filled_width(rows[n]) == width]
    if not best:
        return None
    cells = rows[best[-1]]
    if any(is_number(cell) and float(cell.replace(",", ".")) % 1 for cell in cells):
        raise ValueError(f"line {best[-1]} mixes text and signals. Make it a header of names, or a row of numbers.")
    return tuple(cell.lstrip(" \t#").strip() for cell in cells[: filled_width(cells)])


def _check_last_value(rows: dict[int, str], separator: str) -> None:
    """Without a final line end, a last value with fewer decimals than all the others was cut short."""
    *others, final = (split_cells(line, separator) for line in list(rows.values())[-50:])
    last = final[-1].strip()
    above = [cells[-1] for cells in others if is_number(cells[-1])]
    if last.strip("+-.,0123456789eE") or not above or not "".join(final[-2:]).strip():
        return
    numbers = [cell.strip() for cell in above + final[1:-1] if is_number(cell)]
    *decimals, n_last = (len(cell.replace(",", ".").partition(".")[2]) for cell in [*numbers, last])
    # Where a writer drops trailing zeros, two decimals fewer may be chance.
    is_padded = len(set(decimals)) == 1 and any(cell.endswith("0") or "e" in cell for cell in numbers)
    if len(numbers) >= MIN_RISING and n_last < min(decimals) - (0 if is_padded else 2):
        raise ValueError(
            f"line {max(rows)} ends in {last!r} with no line end, so the file looks truncated. "
            "Write it again, or add the line end if that value is whole."
        )
