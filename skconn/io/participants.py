"""Participants tables: a row a subject, with labels and covariates as people type them."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize
from zipfile import ZipFile

import numpy as np
import pandas as pd

from skconn._utils.extras import needs_extra
from skconn.io.files import MISSING, check_size, is_number, name_key, naming, read_lines, to_number
from skconn.io.names import id_key

_ID_COLUMNS = (
    *("participantid", "subjectid", "subid", "subjid", "scandirid", "ptid", "srcsubjectid", "subjectkey"),
    *("participant", "subject", "subj", "sub", "patientid", "patient", "id", "fileid"),
)
# ABIDE and ADHD-200 mark missing values with these numbers.
_MISSING = MISSING | {"-", "?", "-999", "-9999", "-999.0", "-9999.0"}


class Participant(NamedTuple):
    """A subject's id as the table writes it, and the values of the columns asked for; NaN where missing."""

    id: str
    values: dict[str, Any]


def read_participants(
    table: str | Path | pd.DataFrame, columns: Sequence[str], id_column: str | None
) -> dict[tuple[str, ...], Participant]:
    """Return each participant under the `id_key` of their id."""
    with naming("The participants table" if isinstance(table, pd.DataFrame) else table):
        wanted = [*columns, id_column] if id_column else list(columns)
        header, rows = _split_header(list(_read_sheets(table)), wanted)
        ids = _column(header, rows, id_column or _find_id_column(header))
        values = {name: _typed(name, _column(header, rows, name)) for name in columns}
        participants: dict[tuple[str, ...], Participant] = {}
        for line, subject in ids.items():
            if subject.lower() in MISSING:
                continue
            participant = Participant(subject, {name: column[line] for name, column in values.items()})
            first = participants.setdefault(id_key(subject), participant)
            # Tuples compare by identity first, so the shared np.nan equals itself.
            if tuple(first.values.values()) != tuple(participant.values.values()):
                raise ValueError(
                    f"line {line} gives {subject!r} {participant.values}, but an earlier line gives {first.id!r} "
                    f"{first.values}. Keep one row a subject."
                )
        if not participants:
            raise ValueError("it lists no participants.")
    return participants


def _read_sheets(table: str | Path | pd.DataFrame) -> Iterator[dict[int, list[str]]]:
    """Yield each sheet's cells by line number."""
    if isinstance(table, pd.DataFrame):
        frame = table.reset_index() if table.index.name else table
        yield dict(enumerate([list(map(str, frame.columns)), *_as_text(frame)], 1))
        return
    path = Path(table)
    check_size(path.stat().st_size)
    if path.suffix.lower() != ".xlsx":
        yield _read_delimited(path)
        return
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with needs_extra("io"):
        from openpyxl import load_workbook

    book = load_workbook(path, read_only=True, data_only=True)
    with pd.ExcelFile(book, engine="openpyxl") as file:
        for sheet in pd.read_excel(file, sheet_name=None, header=None, dtype=object, keep_default_na=False).values():
            yield dict(enumerate(_as_text(sheet), 1))


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    return [["" if pd.isna(cell) else str(cell) for cell in row] for row in frame.to_numpy(object)]


def _read_delimited(path: Path) -> dict[int, list[str]]:
    lines = read_lines(path)
    shares = {separator: np.mean([separator in line.strip() for line in lines or [""]]) for separator in "\t;,"}
    separator = max(shares, key=shares.__getitem__) if any(shares.values()) else " "
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    return {reader.line_num: cells for cells in reader}  # noqa: B035, since line_num moves on


def _filled_width(cells: list[str]) -> int:
    return max((column for column, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _split_header(sheets: list[dict[int, list[str]]], wanted: list[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The header is the first row with the most columns that are asked for or hold ids."""

    def fitness(cells: list[str]) -> tuple[int, bool, bool]:
        keys = set(map(name_key, cells))
        return len(keys & set(map(name_key, wanted))), not keys.isdisjoint(_ID_COLUMNS), _filled_width(cells) > 1

    candidates = [(sheet, line) for sheet in sheets for line in list(sheet)[:50] if _filled_width(sheet[line])]
    if not candidates:
        raise ValueError("it is empty.")
    sheet, start = max(candidates, key=lambda candidate: fitness(candidate[0][candidate[1]]))
    header = [cell.strip() for cell in sheet[start][: _filled_width(sheet[start])]]
    rows = {line: cells for line, cells in sheet.items() if line > start and _filled_width(cells)}
    for line, cells in rows.items():
        if len(cells) < len(header) or _filled_width(cells) > len(sheet[start]):
            raise ValueError(
                f"line {line} has {len(cells)} cells, but the header has {len(header)}. The table is truncated or "
                "ragged: give each row a cell for each column, and quote cells that hold the separator."
            )
    return header, rows


def _find_id_column(header: list[str]) -> str:
    names = {name_key(name): name for name in header}
    for key in _ID_COLUMNS:
        if key in names:
            return names[key]
    raise ValueError(f"none of the columns {header} is named like an id. Call it participant_id, or pass id_column.")


def _column(header: list[str], rows: dict[int, list[str]], name: str) -> dict[int, str]:
    found = [i for i, column in enumerate(header) if column == name]
    found = found or [i for i, column in enumerate(header) if name_key(column) == name_key(name)]
    if len(found) != 1:
        raise ValueError(f"it has {len(found) or 'no'} columns named {name!r}. Choose one of {header}.")
    return {line: " ".join(normalize("NFC", cells[found[0]]).split()) for line, cells in rows.items()}


def _typed(name: str, cells: dict[int, str]) -> dict[int, Any]:
    """Make a column numbers, or text in which each word has its most common letter case."""
    missing = _MISSING - {"-"} if "+" in cells.values() else _MISSING
    present = {line: cell for line, cell in cells.items() if cell.lower() not in missing}
    words = {line: cell for line, cell in present.items() if not is_number(cell)}
    typed: dict[int, Any]
    if not words:
        numbers = {line: to_number(cell) for line, cell in present.items()}
        typed = {line: int(number) if number.is_integer() else number for line, number in numbers.items()}
    elif 2 * len(words) < len(present):
        line, word = next(iter(words.items()))
        raise ValueError(f"line {line} has {word!r} among the numbers of column {name!r}. Write a number, or n/a.")
    else:
        spellings = {_spelling_key(cell): cell for cell, _ in reversed(Counter(present.values()).most_common())}
        typed = {line: spellings[_spelling_key(cell)] for line, cell in present.items()}
    return dict.fromkeys(cells, np.nan) | typed


def _spelling_key(word: str) -> str:
    return normalize("NFKC", word).casefold().rstrip(".")
