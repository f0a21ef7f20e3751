"""Finding the separator, the header and the rows of numbers in a text file of signals."""

import csv
import re
from collections import Counter
from itertools import takewhile
from typing import TypeAlias

import numpy as np

from skconn.io.files import is_number, is_text, to_number

# Rows by line number, with a tab between cells. Lists of cells would take longer to make than to parse.
Rows: TypeAlias = dict[int, str]

# Fewer numbers than this could rise by chance.
MIN_RISING = 8
# Excel's error values also start with #.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")


def find_layout(lines: list[str]) -> tuple[Rows, list[str] | None]:
    """Return rows of equal width, and a name a column if there is a header. Titles and comments are left out."""
    numbered = {number: line for number, line in enumerate(lines, 1) if line.strip(" ")}
    comments = {n: numbered.pop(n) for n, line in list(numbered.items()) if "#" in line and _COMMENT.match(line)}
    while numbered and not next(reversed(numbered.values())).strip(' \t,;"'):
        numbered.popitem()
    # A long line in the later half is neither a title nor a censored frame.
    longest = max(list(numbered.values())[len(numbered) // 2 :], key=len, default="")
    separator = _choose_separator(longest)
    sample = _with_tabs(longest, separator)
    rows = {number: _with_tabs(line, separator) for number, line in numbered.items()}
    above = {number: rows.pop(number) for number in list(takewhile(lambda n: not _is_data(rows[n], sample), rows))}
    if len(rows) < 2 or not any(map(is_number, sample.split("\t"))):
        raise ValueError("found no table of numbers. A scan has a row a frame and a column a region.")

    first = next(iter(rows))
    labels = {first: rows.pop(first)} if _is_header_of_numbers(rows[first], sample, above) else {}
    widths = _count_widths(rows)
    if separator == "\t" and len(widths) > 1:
        rows = _without_stray_tabs(rows)
        widths = _count_widths(rows)
    width = max(widths, key=widths.__getitem__, default=1)
    remarks = {number: _with_tabs(line.lstrip(" #"), separator) for number, line in comments.items() if number < first}
    header = _named_header(above, width, separator) or labels or _commented_header(remarks, width)
    names = _column_names(header, rows, width)
    rows = _cut_to_width(rows, len(names) if names else width)
    while not names and separator == "\t" and all(row.lstrip(" ").startswith("\t") for row in rows.values()):
        rows = {number: row.partition("\t")[2] for number, row in rows.items()}
    return rows, names


def _with_tabs(line: str, separator: str) -> str:
    if separator != "\t":
        line = line.replace("\t", " ").strip()
    if '"' in line:
        return "\t".join(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    if separator == " " and "  " in line:
        return "\t".join(line.split())
    return line.replace(separator, "\t")


def _filled_width(row: str) -> int:
    filled = row.rstrip()
    return filled.count("\t") + 1 if filled else 0


def _filled_cells(row: str) -> list[str]:
    return [cell for cell in map(str.strip, row.split("\t")) if cell]


def _count_values(row: str) -> int:
    return sum(not is_text(cell) for cell in _filled_cells(row))


def _count_widths(rows: Rows) -> Counter[int]:
    """A censored frame may be written as its index alone, so such rows have no vote."""
    return Counter([width for width in map(_filled_width, rows.values()) if width > 1])


def _choose_separator(line: str) -> str:
    """Return the separator that makes the most numbers of a line's end."""
    present = [separator for separator in ";\t, " if separator in line] or [" "]
    if len(present) == 1:
        return present[0]
    end = line if '"' in line else line.rstrip(" \t,;")[-200:]
    return max(present, key=lambda separator: _count_values(_with_tabs(end, separator)))


def _is_data(row: str, sample: str) -> bool:
    """A row with text is data too if it has over half as many values as a frame: it has labels, or a fault."""
    cells = _filled_cells(row)
    if len(cells) > 1 and is_number(cells[0]) and is_number(cells[-1]):
        return True
    n_values = _count_values(row)
    return n_values > 0 and (n_values == len(cells) or 2 * n_values > max(_count_values(sample), len(cells) - 1))


def _is_header_of_numbers(row: str, sample: str, above: Rows) -> bool:
    """Tell atlas labels from a first frame. Among whole numbers, only their order can tell."""
    cells = row.rstrip().split("\t")
    cells = cells[not is_number(cells[0]) :]
    if not all(to_number(cell).is_integer() for cell in cells):
        return False
    labels = np.array([to_number(cell) for cell in cells])
    named_above = any(len(_filled_cells(row)) >= len(labels) for row in above.values())
    if len(set(labels)) < max(len(labels), MIN_RISING if named_above else 2) or labels.min() < 0:
        return False
    frame = np.array([to_number(cell) for cell in sample.split("\t") if is_number(cell)])
    steps, frame_steps = np.diff(labels), np.diff(frame)
    if 2 * np.count_nonzero(frame != frame.round()) > np.count_nonzero(frame):
        if len(labels) < MIN_RISING and (steps < 0).any():
            raise ValueError(f"its first row, {cells}, could be atlas labels or a frame. Give it a header of names.")
        return True
    counts = labels[0] <= 1 and (steps == 1).all() and not (frame_steps == 1).all()
    return bool(counts or (len(labels) >= MIN_RISING and (steps > 0).all() and not (frame_steps > 0).all()))


def _without_stray_tabs(rows: Rows) -> Rows:
    """Treat tabs as spaces if that makes the rows equally long. Otherwise two tabs enclose a missing value."""
    squeezed = {number: "\t".join(row.split()) for number, row in rows.items() if _filled_width(row) > 1}
    return rows | squeezed if len(_count_widths(squeezed)) == 1 else rows


def _named_header(above: Rows, width: int, separator: str) -> Rows:
    """Choose, of the rows above the numbers, the one with the most different names."""
    # Spaces also split a title into words, so there the count must fit.
    fewest, most = (width - 1, width) if separator == " " else (width // 2 + 1, np.inf)
    names = {number: _filled_cells(row) for number, row in above.items()}
    counts = {number: len(set(cells)) for number, cells in names.items() if fewest <= len(cells) <= most}
    best = [number for number, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        raise ValueError(f"line {best[0]} and line {best[1]} could both be the header. Keep one of them.")
    return {number: above[number] for number in best}


def _commented_header(comments: Rows, width: int) -> Rows:
    return dict([(number, row) for number, row in comments.items() if _filled_width(row) == width][-1:])


def _column_names(header: Rows, rows: Rows, width: int) -> list[str] | None:
    """Return a name a column. There are more than `width` where the last regions are dead and left empty."""
    if not header:
        return None
    ((number, row),) = header.items()
    room = max(row.count("\t") for row in rows.values()) + 1
    cells = row.rstrip().split("\t") if _filled_width(row) <= room else _filled_cells(row)
    if not width - 1 <= len(cells) <= room:
        raise ValueError(f"the header in line {number} has {len(cells)} names, but the rows have {width} values.")
    if any(to_number(cell) % 1 > 0 for cell in cells):
        raise ValueError(f"line {number} mixes text and signals. Make it a header of names, or a row of numbers.")
    # R writes no name above its row names.
    return [""] * (width - len(cells)) + [cell.lstrip(" #").strip() for cell in cells]


def _cut_to_width(rows: Rows, width: int) -> Rows:
    """Remove trailing separators and short empty rows, or name the line that does not fit."""
    cut = {}
    for number, row in rows.items():
        excess = row.count("\t") + 1 - width
        if excess == 0 or (excess > 0 and _filled_width(row) <= width):
            cut[number] = row.rsplit("\t", excess)[0]
        elif row.strip():
            raise ValueError(
                f"line {number} has {_filled_width(row)} values, where other lines have {width}. "
                "The file is truncated or ragged; write it again."
            )
    return cut
