"""Finding the separator, the header and the rows of numbers in a text file of signals."""

import csv
import re
from collections import Counter
from itertools import takewhile
from typing import NamedTuple, TypeAlias

import numpy as np

from skconn.io.files import filled_width, is_number, is_text, to_number

Rows: TypeAlias = dict[int, list[str]]
"""Cells by line number."""

# Excel's error values also start with #.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
# Fewer numbers than this could rise by chance.
MIN_RISING = 8


class Layout(NamedTuple):
    """Rows of equal width, and a name for each column if the file has a header."""

    rows: Rows
    header: list[str] | None


def find_layout(lines: list[str]) -> Layout:
    """Split lines into a header and rows, leaving out titles, comments and empty lines."""
    numbered = {number: line for number, line in enumerate(lines, 1) if line.strip(" ")}
    comments = {number: numbered.pop(number) for number, line in list(numbered.items()) if _COMMENT.match(line)}
    while numbered and not next(reversed(numbered.values())).strip(' \t,;"'):
        numbered.popitem()
    # A long line in the later half is neither a title nor a censored frame.
    separator, sample = _choose_separator(max(list(numbered.values())[len(numbered) // 2 :], key=len, default=""))
    rows = {number: _split(line, separator) for number, line in numbered.items()}
    n_values = _count_values(sample)
    above = {number: rows.pop(number) for number in list(takewhile(lambda n: not _is_data(rows[n], n_values), rows))}
    if len(rows) < 2 or not n_values:
        raise ValueError("found no table of numbers. A scan has a row a frame and a column a region.")

    first = next(iter(rows))
    labels = {first: rows.pop(first)} if _is_header_of_numbers(rows[first], sample, above) else {}
    if separator == "\t":
        rows = _without_stray_tabs(rows)
    width = _usual_width(rows)
    remarks = {number: _split(line.lstrip(" #"), separator) for number, line in comments.items() if number < first}
    header = _named_header(above, width, separator) or labels or _commented_header(remarks, width)
    return _align(rows, header, width, separator)


def _split(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line if separator else line.strip()], delimiter=separator or " ", skipinitialspace=True))


def _count_values(cells: list[str]) -> int:
    return sum(not is_text(cell) for cell in cells if cell.strip())


def _choose_separator(line: str) -> tuple[str | None, list[str]]:
    """Return the separator that makes the most numbers of a line (None for spaces), and the line's cells."""
    splits = {separator: _split(line, separator) for separator in (";", "\t", ",", None) if (separator or " ") in line}
    if len(splits) < 2:
        return next(iter(splits.items()), (None, [line]))
    return max(splits.items(), key=lambda split: _count_values(split[1]))


def _is_data(cells: list[str], n_values: int) -> bool:
    if not any(map(is_text, cells)):
        return filled_width(cells) > 0
    return 2 * _count_values(cells) > n_values


def _is_header_of_numbers(cells: list[str], sample: list[str], above: Rows) -> bool:
    """Tell atlas labels from a first frame. Among whole numbers, only their order can tell."""
    cells = cells[not is_number(cells[0]) : filled_width(cells)]
    if not all(to_number(cell).is_integer() for cell in cells):
        return False
    labels = np.array([to_number(cell) for cell in cells])
    named_above = any(filled_width(row) >= len(labels) and row[len(labels) - 1].strip() for row in above.values())
    if len(set(labels)) < max(len(labels), MIN_RISING if named_above else 2) or labels.min() < 0:
        return False
    frame = np.array([to_number(cell) for cell in sample if is_number(cell)])
    if (frame != frame.round()).any():
        return True
    steps, frame_steps = np.diff(labels), np.diff(frame)
    counts = labels[0] <= 1 and (steps == 1).all() and not (frame_steps == 1).all()
    return counts or (len(labels) >= MIN_RISING and (steps > 0).all() and not (frame_steps > 0).all())


def _usual_width(rows: Rows) -> int:
    """A censored frame may be written as its index alone, so such rows have no vote."""
    widths = Counter(width for width in map(filled_width, rows.values()) if width > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _without_stray_tabs(rows: Rows) -> Rows:
    """Treat tabs as spaces if only that makes the rows equally long. Otherwise two tabs enclose a missing value."""
    if len(set(map(filled_width, rows.values())) - {0, 1}) < 2:
        return rows
    squeezed = {number: " ".join(cells).split() for number, cells in rows.items() if filled_width(cells) > 1}
    return rows | squeezed if len(set(map(len, squeezed.values()))) == 1 else rows


def _names(cells: list[str]) -> list[str]:
    return [name for cell in cells if (name := cell.strip())]


def _named_header(above: Rows, width: int, separator: str | None) -> Rows:
    """Choose, of the rows above the numbers, the one with the most different names."""
    # Spaces also split a title into words, so there the count must fit.
    fewest, most = (width // 2 + 1, np.inf) if separator else (width - 1, width)
    counts = {
        number: len(set(_names(cells))) for number, cells in above.items() if fewest <= len(_names(cells)) <= most
    }
    best = [number for number, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        raise ValueError(f"line {best[0]} and line {best[1]} could both be the header. Keep one of them.")
    return {number: above[number] for number in best}


def _commented_header(comments: Rows, width: int) -> Rows:
    fitting = [(number, cells) for number, cells in comments.items() if filled_width(cells) == width]
    return dict(fitting[-1:])


def _align(rows: Rows, header: Rows, width: int, separator: str | None) -> Layout:
    """Cut the rows and the header to one width, or name the line that does not fit."""
    names = None
    for number, cells in header.items():
        names = [cell.strip().removeprefix("#").strip() for cell in cells[: filled_width(cells)]]
        if len(names) > max(map(len, rows.values())):
            names = _names(names)
        if not width - 1 <= len(names) <= max(map(len, rows.values())):
            raise ValueError(f"the header in line {number} has {len(names)} names, but rows have {width} values.")
        # R writes no name above its row names.
        names = [""] * (width - len(names)) + names
        width = len(names)

    aligned = {}
    for number, cells in rows.items():
        if len(cells) == width:
            aligned[number] = cells
        elif filled_width(cells) <= width < len(cells):
            aligned[number] = cells[:width]
        elif filled_width(cells):
            raise ValueError(
                f"line {number} has {filled_width(cells)} values, where other lines have {width}. "
                "The file is truncated or ragged; write it again."
            )
    while names is None and separator == "\t" and not any(cells[0].strip() for cells in aligned.values()):
        aligned = {number: cells[1:] for number, cells in aligned.items()}
    return Layout(aligned, names)
