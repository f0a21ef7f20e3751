"""Giving each file its row of the participants table, and that row's labels and covariates."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from skconn.io.files import naming
from skconn.io.ids import check_positions, match_ids
from skconn.io.layouts import File
from skconn.io.notes import Report, some
from skconn.io.participants import Row, add_sessions, find_column, read_rows, rows_of_files
from skconn.io.values import read_column


class Matching:
    """A participants table, with the BIDS sessions tables that add to it, and who was left out of either side."""

    def __init__(self, table: Path | pd.DataFrame, columns: list[str], id_column: str | None, report: Report) -> None:
        self.header, self.rows = read_rows(table, columns, id_column)
        sessions = [path for path in report.skipped if path.name.startswith("sub-")]
        if isinstance(table, Path):
            sessions += [*table.parent.glob("sub-*/sub-*_sessions.tsv"), *table.parent.glob("sessions.tsv")]
        sessions = [path for path in sessions if path.name.endswith("sessions.tsv") and path != table]
        add_sessions(self.header, self.rows, {path.name: path for path in sessions}.values(), columns)
        with naming(table if isinstance(table, Path) else "The participants table"):
            self.columns = {name: find_column(self.header, name) for name in columns}
        self.report = report
        self.left_out: dict[str, list] = {}

    def match(self, files: list[File], by_order: bool) -> list[File]:
        """Return the files that have rows, in the table's order."""
        if by_order:
            check_positions(files, len(self.rows), "the table has")
            applying = [[self.rows[file.position or 0]] for file in files]
        else:
            applying = rows_of_files(files, match_ids(files, [row.id for row in self.rows]), self.rows)
        if not any(applying):
            raise ValueError(
                f"No file matches an id of the participants table. Files: {some(file.path.name for file in files)}. "
                f"Ids: {some(row.id for row in self.rows)}. Put the ids in the file names, or pass id_column."
            )
        by_id: dict[str, list[File]] = {row.id: [] for row in self.rows}
        for file, rows in zip(files, applying, strict=True):
            if rows:
                file.rest += f"_{file.subject}" * (file.position is not None)
                file.subject, file.rows = rows[0].id, rows
                by_id[file.subject].append(file)
        unmatched = list(dict.fromkeys(file.path for file in files if not file.rows))
        absent = [subject for subject, own in by_id.items() if not own]
        self.left_out |= {"unmatched_files": unmatched, "unmatched_participants": absent}
        self.report.tell("Files left out, with no row in the participants table", *(path.name for path in unmatched))
        self.report.tell("Participants with no scan", *absent)
        return [file for own in by_id.values() for file in own]

    def label(self, files: list[File], labels: list[str]) -> list[File]:
        """Give the files their values, and return those that have a label. Other rows and columns are not judged."""
        rows = list(dict.fromkeys(row for file in files for row in file.rows))
        for row in (row for row in rows if row.fault):
            raise ValueError(f"{row.where} {row.fault}")
        typed = {
            name: dict(zip(rows, read_column(column, rows, self.report), strict=True))
            for name, column in self.columns.items()
        }
        kept, unlabelled = [], {}
        for file in files:
            file.values, *others = ({name: values[row] for name, values in typed.items()} for row in file.rows)
            # Dictionaries compare by identity first, so the shared np.nan equals itself.
            for row, values in zip(file.rows[1:], others, strict=True):
                if values != file.values:
                    raise ValueError(
                        f"{row.where} gives {row.id!r} {values}, but an earlier line gives {file.values}, and "
                        f"{file.path.name} fits both. Keep one row a subject, or add a column session_id and name the "
                        "files as in ses-1."
                    )
            if labels and all(pd.isna(file.values[name]) for name in labels):
                unlabelled[file.subject] = file
            else:
                kept.append(file)
        if not kept:
            raise ValueError(f"Column {labels[0]!r} is missing for all subjects that have a scan: {some(unlabelled)}.")
        self.left_out["unlabelled"] = list(unlabelled)
        self.report.tell("Participants left out, with a missing label", *unlabelled)
        return kept

    def table(self, files: list[File]) -> pd.DataFrame:
        """Return all columns, with a row a file. One that cannot be read as numbers stays text."""
        rows: list[Row] = [file.rows[0] for file in files]
        table = {column: [row.cells.get(column) for row in rows] for column in self.header if column}
        for column in table:
            with suppress(ValueError):
                table[column] = read_column(column, rows, Report())
        return pd.DataFrame(table)
