"""Whose recording a file holds: matching names with the ids of a table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from pathlib import Path

from skconn.io.choosing import ALL_SKIPPED, group
from skconn.io.files import naming, read_lines
from skconn.io.finding import below_common_folder
from skconn.io.layouts import File, describe
from skconn.io.notes import Report

_PREFIXES = {"sub", "subj", "subject", "participant"}


@lru_cache(maxsize=4096)
def id_key(subject: str) -> tuple[str, ...]:
    """Reduce an id to its words and numbers, without a ``sub-`` prefix, case, punctuation or leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)\.0$", "", subject.casefold()))
    if len(parts) > 1 and parts[0] in _PREFIXES:
        del parts[0]
    # BIDS drops the punctuation between words, as in sub-NDARINV12 for NDAR_INV12. Numbers stay apart.
    joined = re.sub(r"(?<=\D) (?=\D)", "", " ".join(parts)) if len(parts) > 1 else "".join(parts)
    return tuple(part.lstrip("0") or "0" for part in joined.split())


def name_by_order(files: list[File], order: str | Path | Sequence[str | Path]) -> list[File]:
    """Give numbered files the subjects and sessions of the tool's inputs, which are ids or paths."""
    if isinstance(order, str | Path):
        with naming(order):
            order = [line.strip() for line in read_lines(Path(order)) if line.strip()]
    entries = list(map(str, order))
    check_positions(files, len(entries), "order lists")
    names = below_common_folder(entries) if all("/" in entry or "\\" in entry for entry in entries) else entries
    inputs = [describe(Path(name), name) for name in names]
    return [
        replace(
            file,
            subject=(source := inputs[file.position or 0]).subject,
            is_bids=source.is_bids,
            folder=source.folder,
            entities=file.entities | source.entities,
            rest=f"{file.rest}_{file.subject}",
            position=None,
        )
        for file in files
    ]


def check_positions(files: list[File], n_entries: int, where: str) -> None:
    """Refuse an order that cannot be that of these files."""
    if unnumbered := [file for file in files if file.position is None]:
        raise ValueError(f"order is for numbered files and stacks, but {unnumbered[0].name} has a name. Leave it out.")
    for same in group(files, lambda file: file.position).values():
        if len({file.subject for file in same}) > 1:
            raise ValueError(f"{same[0].name} and {same[1].name} have the same position. Load each stack by itself.")
    if (count := max(file.position or 0 for file in files) + 1) != n_entries:
        raise ValueError(f"The files are numbered for {count} inputs, but {where} {n_entries}. Give one for each.")


def match_ids(files: list[File], ids: Sequence[str]) -> list[str | None]:
    """Return the id that each file names, as the table spells it, or None."""
    spellings: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for subject in ids:
        spellings[id_key(subject)][subject] = None
    numbered = [file for file in files if file.position is not None]
    if numbered and not {file.subject for file in numbered} <= set(ids):
        raise ValueError(
            f"{numbered[0].name} is numbered by its place among the tool's inputs, which is no id. If the table's rows "
            "are in that order, pass order='table'; if not, pass the list of the inputs or their ids as order."
        )
    matches: list[str | None] = []
    labels = {file.subject.removeprefix("sub-") for file in files}
    earlier: dict[str, tuple[File, str]] = {}
    for file, numbers in zip(files, _subject_numbers(files), strict=True):
        found = _ids_in_words(file, spellings) or {
            number[0]: number.string[: number.end()] for number in numbers if id_key(number[0]) in spellings
        }
        rows = list(dict.fromkeys(row for text in found for row in spellings[id_key(text)]))
        # Where rows differ only in zeros or case, as 01 and 001 do, each needs files that spell it exactly.
        if len(rows) > 1 and len(found) == 1 and all(row.removeprefix("sub-") in labels for row in rows):
            rows = [row for row in rows if row.removeprefix("sub-") == file.subject.removeprefix("sub-")] or rows
        if len(rows) > 1:
            raise ValueError(
                f"{file.name} could be of {rows[0]!r} or of {rows[1]!r}. Write the ids as the files do, or name the "
                "files as in sub-01_run-1."
            )
        if rows:
            own = file, next(iter(found.values()))
            _check_one_person(rows[0], *earlier.setdefault(rows[0], own), *own)
        matches.append(rows[0] if rows else None)
    return matches


def name_subjects(files: list[File], report: Report) -> None:
    """Settle each file's subject without a table. Two spellings are one person's, unless they share a run."""
    names: dict[str, str] = {}
    for same in group(files, lambda file: id_key(file.subject)).values():
        runs = group(same, lambda file: tuple(file.entities.items())).values()
        are_two = any(len({file.subject for file in run}) > 1 for run in runs)
        names |= {file.subject: file.subject if are_two else same[0].subject for file in same}
    by_name = group(
        (file for file in files if file.position is None and re.search(r"\d", file.rest)),
        lambda file: file.path.name + file.member,
    )
    if len({file.path.parent for file in files}) < len(by_name):
        repeated = [name for name, same in by_name.items() if len({names[file.subject] for file in same}) > 1]
        report.tell("Files of one name in several folders, read as different people", *repeated)
    for file in files:
        file.subject = names[file.subject]
    if all(file.is_bids for file in files):
        labels = {found[0] for path in report.skipped if (found := re.match(r"sub-[^_.]+", path.name))}
        report.tell(ALL_SKIPPED, *sorted(labels - names.keys()))


def _ids_in_words(file: File, spellings: dict) -> dict[str, str]:
    """Return the ids among a file's words that are not part of a longer one, each with the words up to its end."""
    before, own = (words.split("_") if words else [] for words in (file.folder, file.subject))
    ahead = file.stem.rpartition("sub-")[0].split("_") if file.is_bids else []  # as in NYU_sub-01
    before += (prefix := [word for word in ahead if word and word in file.rest.split("_")])
    words = before + own + (file.rest.split("_") if file.is_bids and file.rest else [])
    spans = {
        (start, stop): text
        for start, stop in combinations(range(len(words) + 1), 2)
        if (start <= len(before) < stop if file.is_bids else stop > len(before))
        and not (text := "_".join(words[start:stop])).isdigit()
        and id_key(text) in spellings
    }
    return {
        text: "_".join([*prefix, text]) if file.is_bids else "_".join(words[len(before) : stop])
        for (start, stop), text in spans.items()
        if not any(first <= start and stop <= last and last - first > stop - start for first, last in spans)
    }


def _check_one_person(row: str, first: File, first_name: str, file: File, name: str) -> None:
    """Groups and sites often count their subjects apart, as in patients/01 and controls/01."""
    if first_name != name and (id_key(first_name) != id_key(name) or first.entities == file.entities):
        raise ValueError(
            f"{first.name} and {file.name} both match the id {row}. If they are two people's, write the ids in full in "
            "the table; if two pipelines', choose one with pipeline; if one person's, mark their files or folders as "
            "in ses-1 and ses-2."
        )


def _subject_numbers(files: list[File]) -> list[list[re.Match[str]]]:
    """Of a name's numbers, the subject's has more digits and more values among files than a site's or a run's."""
    numbers = [[] if file.is_bids else list(re.finditer(r"\d+", file.subject)) for file in files]
    places = {}
    for count in set(map(len, numbers)):
        columns = zip(*(found for found in numbers if len(found) == count), strict=True)
        values = [{number[0] for number in column} for column in columns]
        scores = [len("".join(column)) for column in values]
        best = max(scores, default=0)
        places[count] = [
            k for k, score in enumerate(scores) if score == best or (2 * score > best and len(values[k]) > 1)
        ]
    return [[found[place] for place in places[len(found)]] for found in numbers]
