"""Finding the files of a folder, a glob or a list that may hold recordings."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from skconn.io.binary import read_arrays
from skconn.io.files import NoSignalsError, naming
from skconn.io.layouts import PLAIN, SUFFIXES, File, describe, split_suffix, why_no_signals
from skconn.io.notes import Report, some

Source = str | Path | Iterable[str | Path]


def find_files(
    source: Source, table: Path | None, atlases: tuple[str, ...], matrices: bool, report: Report
) -> list[File]:
    """Return a `File` for each file. Files that the user lists are not judged by their names."""
    items = [source] if isinstance(source, str | Path) else list(source)
    listed = {str(Path(item).expanduser()) for item in items if Path(item).expanduser().is_file()}
    found = sorted(set(list_files(items, report)))
    paths = []
    for path, relative in zip(found, below_common_folder(found), strict=True):
        if table and path.endswith(table.name) and table.samefile(path):
            continue
        if path not in listed and (reason := why_no_signals(relative)):
            report.skip(Path(path), reason)
        else:
            paths.append(path)
    files = [
        describe(Path(path), below, atlases) for path, below in zip(paths, below_common_folder(paths), strict=True)
    ]
    if any(file.layout is not PLAIN and not (file.is_matrix or matrices) for file in files):
        # Pipelines write many tables. Where some are named as time series, the others are none.
        others = {file.path for file in files if file.layout is PLAIN and str(file.path) not in listed}
        report.skipped |= dict.fromkeys(sorted(others), "not named as a time series, while other files are")
        files = [file for file in files if file.path not in others]
    if not files:
        reasons = f" Skipped: {some(f'{path.name} ({why})' for path, why in report.skipped.items())}."
        raise FileNotFoundError(
            f"Found no scans at {some(items)}. Give a folder or glob of {', '.join(SUFFIXES[:-1])} files."
            + reasons * bool(report.skipped)
        )
    if any("ses" in file.entities for file in files):
        for file in (file for file in files if file.layout.first_session):
            file.entities = {"ses": str(file.layout.first_session)} | file.entities
    return files


def list_files(items: Iterable[str | Path], report: Report) -> Iterator[str]:
    """Yield the files of folders and globs, through links, but without hidden ones and each folder once."""
    first_names: dict[str, str] = {}

    def is_new(folder: str) -> bool:
        first = first_names.setdefault(os.path.realpath(folder), folder)
        if first != folder:
            report.skip(Path(folder), f"the same folder as {first}")
        return first == folder

    def walk(path: str, is_folder: bool, is_file: bool) -> Iterator[str]:
        if is_file:
            yield path
        elif not is_folder:
            report.skip(Path(path), "a broken link, or no regular file", aloud=split_suffix(path)[1] in SUFFIXES)
        elif is_new(path):
            try:
                entries = sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name))
            except OSError as error:
                entries = []
                report.skip(Path(path), str(error.strerror), aloud=True)
            for entry in entries:
                if not entry.name.startswith((".", "~", "__")):
                    yield from walk(entry.path, *_kinds(entry))

    for item in items:
        root = Path(item).expanduser()
        if root.exists():
            yield from walk(str(root), *_kinds(root))
            continue
        matches = sorted(map(Path, glob.glob(str(root), recursive=True)))  # noqa: PTH207
        folders = set(filter(is_new, dict.fromkeys(str(match.parent) for match in matches)))
        for match in (match for match in matches if str(match.parent) in folders):
            yield from walk(str(match), *_kinds(match))
        if not matches:
            report.skip(root, "no such file, folder or match", aloud=True)


def _kinds(entry: os.DirEntry | Path) -> tuple[bool, bool]:
    try:
        return entry.is_dir(), entry.is_file()
    except OSError:  # a link to itself, or into a closed folder
        return False, False


def below_common_folder(paths: Sequence[str]) -> list[str]:
    """Return each path without the folders that all share."""
    whole = [os.path.abspath(path).replace(os.sep, "/") for path in paths]  # noqa: PTH100, to resolve no link
    start = len(os.path.commonpath({path.rpartition("/")[0] + "/" for path in whole} or ".").rstrip(os.sep)) + 1
    return [path[start:] for path in whole]


def split_stacks(files: list[File], atlases: tuple[str, ...], report: Report) -> list[File]:
    """Give each array of the NumPy files a `File` of its own."""
    members = []
    for file in files:
        try:
            members += _members(file, atlases) if file.suffix in (".npy", ".npz") else [file]
        except NoSignalsError as error:
            if not members and file is files[-1]:
                raise
            report.skip(file.path, str(error).removeprefix(f"{file.path}: "), aloud=True)
    return members


def _members(file: File, atlases: tuple[str, ...]) -> list[File]:
    """A file's arrays are one person's runs, or named, or numbered."""
    with naming(file.path):
        arrays = read_arrays(file.path)
        arrays = [(name, array) for name, array in arrays if not (name and why_no_signals(f"{name}.npy"))] or arrays
        names = [name for name, _ in arrays if name and not re.search(r"\d", name)]
        if len(names) > 1 and re.search(r"\d", file.subject):
            raise ValueError(f"cannot tell which of the arrays {names} holds the signals. Save one a file.")
    if len(arrays) == 1:
        return [replace(file, array=arrays[0][1])]
    members, counts = [], Counter(name for name, _ in arrays)
    for index, (name, array) in enumerate(arrays):
        member = replace(file, array=array, member=f"[{name if name and counts[name] == 1 else index}]")
        if name and not file.is_bids:
            named = describe(file.path, f"{name}.npy", atlases)
            member = replace(member, subject=named.subject, is_bids=named.is_bids, entities=named.entities)
        elif not file.is_bids:
            member = replace(member, subject=f"{file.subject}_{index}", position=index)
        members.append(member)
    return members
