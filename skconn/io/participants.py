"""Participants tables: a row a subject or session, and the row of each file."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize
from zipfile import ZipFile

import pandas as pd

from skconn._utils.extras import needs_extra
from skconn.io.bids import parse_name
from skconn.io.files import (
    MISSING,
    check_size,
    filled_width,
    find_separator,
    is_text,
    name_key,
    naming,
    read_lines,
    split_cells,
)
from skconn.io.ids import id_key
from skconn.io.layouts import File

_ID_COLUMNS = (
    *("participantid", "subjectid", "subid", "subjid", "scandirid", "ptid", "srcsubjectid", "subjectkey"),
    *("participant", "subject", "subj", "sub", "patientid", "patient", "id", "fileid"),
)
# The columns that may say which of a subject's recordings a row is about.
_SCOPES = {
    "ses": ("sessionid", "session", "ses", "sesid", "visit", "visitid", "timepoint", "wave"),
    "task": ("task", "taskid"),
    "run": ("run", "runid"),
}
_SCOPE_PREFIX = re.compile(r"^(session|ses|visit|task|run)[-_ ]?(?=.)", re.IGNORECASE)


@dataclass(eq=False)
class Row:
    """A row's cells by their columns' names."""

    id: str
    cells: dict[str, str]
    scope: dict[str, tuple[str, ...]]  # the session, task or run, where it gives one
    where: str  # for messages
    fault: str | None = None  # what is wrong with it, which matters only if it is used


def read_rows(
    table: str | Path | pd.DataFrame, columns: Sequence[str], id_column: str | None
) -> tuple[list[str], list[Row]]:
    """Return a table's header, and its rows that have an id."""
    title = "The participants table" if isinstance(table, pd.DataFrame) else str(table)
    with naming(title):
        wanted = [*columns, id_column] if id_column else list(columns)
        header, n_cells, lines = _split_header(list(_read_sheets(table)), wanted)
        keys = {name_key(name): name for name in reversed(header)}
        # BIDS gives a subject's sessions a table of their own.
        subject = parse_name(Path(title).stem)[0].get("sub") if title.endswith("_sessions.tsv") else None
        id_column = id_column or next((keys[key] for key in _ID_COLUMNS if key in keys), None)
        if not (id_column or subject):
            raise ValueError(
                f"none of the columns {header} is named like an id. Call it participant_id, or pass id_column."
            )
        id_column = id_column and find_column(header, id_column)
        scopes = {scope: keys[key] for scope, names in _SCOPES.items() for key in reversed(names) if key in keys}
        used = {*map(name_key, [*wanted, id_column or ""])}
        n_leading = next((k for k, name in enumerate(header) if name_key(name) not in used), len(header))
        rows = []
        for line, cells in lines.items():
            row = Row(f"sub-{subject}", dict(zip(header, cells, strict=False)), {}, f"{title}: line {line}")
            row.id = tidy(row.cells.get(id_column, "")) if id_column else row.id
            row.scope = {
                k: _scope_key(v)
                for k, name in scopes.items()
                if (v := tidy(row.cells.get(name, ""))).lower() not in MISSING
            }
            if len(cells) < len(header) or filled_width(cells) > n_cells:
                # Cells can have slipped only from the first column that is not used.
                is_after = used.isdisjoint(map(name_key, header[n_leading:])) and n_leading < min(
                    len(header), len(cells)
                )
                if not (is_after and (len(cells) < len(header) or is_text(cells[n_leading]))):
                    row.fault = (
                        f"has {len(cells)} cells, but the header has {len(header)}. The table is truncated or "
                        "ragged: give each row a cell for each column, and quote cells that hold the separator."
                    )
            if row.id.lower() not in MISSING:
                rows.append(row)
        if not rows and not subject:
            raise ValueError("it lists no participants.")
    return header, rows


def add_sessions(header: list[str], rows: list[Row], tables: Iterable[Path], columns: Sequence[str]) -> None:
    """Add a row for each session in BIDS sessions tables, with what the participant's row leaves open."""
    people = {id_key(row.id): row for row in rows}
    for table in tables:
        names, sessions = read_rows(table, columns, None)
        known = {name_key(name): name for name in header}
        header += [name for name in names if name_key(name) not in known]
        for row in (row for row in sessions if id_key(row.id) in people):
            person = people[id_key(row.id)]
            cells = {known.get(name_key(k), k): cell for k, cell in row.cells.items() if cell.lower() not in MISSING}
            rows.append(replace(row, id=person.id, cells=person.cells | cells, fault=row.fault or person.fault))


def rows_of_files(files: list[File], ids: list[str | None], rows: list[Row]) -> list[list[Row]]:
    """Return the rows that apply to each file: those of its session, or else those of its subject as a whole."""
    by_id = defaultdict(list)
    for row in rows:
        by_id[row.id].append(row)
    own = [by_id[subject] if subject else [] for subject in ids]
    if not any(row.scope for row in rows):
        return own
    scopes = [{k: _scope_key(label) for k, label in file.entities.items() if k in _SCOPES} for file in files]
    # A column such as 'visit' may have nothing to do with the files' names.
    shared = {
        k for scope, some in zip(scopes, own, strict=True) for row in some for k, _ in scope.items() & row.scope.items()
    }
    applying = []
    for scope, candidates in zip(scopes, own, strict=True):
        fitting = [
            row for row in candidates if all(row.scope.get(k, scope[k]) == scope[k] for k in shared & scope.keys())
        ]
        applying.append([row for row in fitting if row.scope] or fitting)
    return applying


def find_column(header: list[str], name: str) -> str:
    """Return the one column of this name, in any letter case."""
    found = [column for column in header if column == name] or [c for c in header if name_key(c) == name_key(name)]
    if len(found) != 1:
        raise ValueError(f"it has {len(found) or 'no'} columns named {name!r}. Choose one of {header}.")
    return found[0]


def tidy(cell: str) -> str:
    """Return a cell without padding, and with its accents and digits in one spelling."""
    return " ".join(normalize("NFKC" if cell.isdigit() else "NFC", cell).replace("\0", "").split())


def _scope_key(label: str) -> tuple[str, ...]:
    return id_key(_SCOPE_PREFIX.sub("", label))


def _read_sheets(table: str | Path | pd.DataFrame) -> Iterator[dict[int, list[str]]]:
    """Yield each sheet's cells by line number."""
    if isinstance(table, pd.DataFrame):
        frame = table.reset_index() if any(table.index.names) else table
        yield dict(enumerate([list(map(str, frame.columns)), *_as_text(frame)], 1))
        return
    path = Path(table).expanduser()
    if path.suffix.lower() != ".xlsx":
        yield _read_delimited(path)
        return
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with needs_extra("io"):
        from openpyxl import load_workbook

    with pd.ExcelFile(load_workbook(path, read_only=True, data_only=True), engine="openpyxl") as file:
        for sheet in pd.read_excel(file, sheet_name=None, header=None, dtype=object, keep_default_na=False).values():
            yield dict(enumerate(_as_text(sheet), 1))


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    return [list(map(str, row)) for row in frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]


def _read_delimited(path: Path) -> dict[int, list[str]]:
    lines = read_lines(path)
    separator = find_separator(lines[:100])
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return {reader.line_num: cells for cells in reader}  # noqa: B035, since line_num moves on
    except csv.Error:  # A stray quote then harms only its own line.
        return {number: split_cells(line, separator) for number, line in enumerate(lines, 1)}


def _split_header(sheets: list[dict[int, list[str]]], wanted: list[str]) -> tuple[list[str], int, dict[int, list[str]]]:
    """The header is the first row with the most columns that are asked for or hold ids."""

    def fitness(cells: list[str]) -> tuple[int, bool, bool]:
        keys = set(map(name_key, cells))
        return len(keys & set(map(name_key, wanted))), not keys.isdisjoint(_ID_COLUMNS), filled_width(cells) > 1

    candidates = [(sheet, line) for sheet in sheets for line in list(sheet)[:50] if filled_width(sheet[line])]
    if not candidates:
        raise ValueError("it is empty.")
    sheet, start = max(candidates, key=lambda candidate: fitness(candidate[0][candidate[1]]))
    header = list(map(tidy, sheet[start][: filled_width(sheet[start])]))
    return (
        header,
        len(sheet[start]),
        {line: cells for line, cells in sheet.items() if line > start and filled_width(cells)},
    )
