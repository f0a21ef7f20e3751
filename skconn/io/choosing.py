"""Choosing among a folder's files: one atlas, one pipeline, and each recording once."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from skconn.data.matrices import is_matrix
from skconn.data.scans import MIN_FRAMES
from skconn.io.files import Content
from skconn.io.layouts import PLAIN, SUFFIXES, File
from skconn.io.notes import Report, some
from skconn.io.reading import read_content

ALL_SKIPPED = "Subjects whose files were all skipped"


def choose_files(
    files: list[File], atlases: Sequence[str], pipelines: Sequence[str], matrices: bool, report: Report
) -> list[File]:
    """Keep one kind of file, of the atlases and pipelines asked for, or else of the only ones."""

    def keep(chosen: list[File], reason: str) -> list[File]:
        kept = {file.path for file in chosen}
        report.skipped |= {file.path: reason for file in files if file.path not in kept}
        return chosen

    named = [file for file in files if file.is_matrix]
    others = [file for file in files if not file.is_matrix]
    if named and (matrices or not any(map(_holds_series, others[:: len(others) // 10 + 1]))):
        files = keep(named, "not named as a matrix")
    elif matrices:
        files = keep([file for file in files if file.layout is PLAIN] or files, "time series")
    else:
        files = keep(others, "a matrix, and there are time series")
    files = keep(_of_atlases(files, atlases), "of another atlas")
    chosen = [file for wanted in pipelines for file in _of_pipeline(files, wanted)] if pipelines else _preferred(files)
    lost = {file.subject for file in files if not (file.is_bids or pipelines)}.difference(f.subject for f in chosen)
    report.tell(ALL_SKIPPED, *sorted(lost))
    files = keep(chosen, "of another pipeline or condition")
    report.tell("Not denoised", *(f.path.name for f in files if f.layout.raw and re.search(f.layout.raw, f.stem)))
    return files


def once_each(files: list[File], report: Report) -> list[File]:
    """Leave out twins in other formats, copies and joined runs. Stop at a recording that two folders differ on."""
    kept = []
    for same in group(files, lambda file: (file.recording, file.atlas, file.pipeline)).values():
        kept += _one_of(same, report) if len(same) > 1 else same

    # Joined runs are named as their parts are, without the run or direction. Beside later runs, that may be run 1.
    wholes = {
        replace(file, entities={key: label for key, label in file.entities.items() if key not in left}).recording
        for file in kept
        if file.layout.joins_runs or file.entities.get("run", "").lstrip("0") in ("", "1")
        for left in ({"run"}, {"dir"}, {"run", "dir"})
        if left <= file.entities.keys()
    }
    report.skipped |= {file.path: "joins runs that are read one by one" for file in kept if file.recording in wholes}
    return [file for file in kept if file.recording not in wholes] if wholes else kept


def without_copies(files: list[File], contents: Mapping[str, Content], report: Report) -> list[File]:
    """Leave out what repeats the values of the same session and run under another name, as in 'scan (1).txt'."""
    copies = set()
    for same in group(files, lambda file: (file.subject, file.atlas, *file.entities.items())).values():
        for first, other in combinations(same, 2):
            a, b = contents[first.name].values, contents[other.name].values
            if a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True):
                copies.add(other.name)
                report.skip(other.path, f"the same values as {first.name}", aloud=True)
    return [file for file in files if file.name not in copies]


def _one_of(same: list[File], report: Report) -> list[File]:
    """Choose among files that are named as one recording."""
    by_folder = group(
        sorted(same, key=lambda file: (*SUFFIXES, file.suffix).index(file.suffix)), lambda f: f.path.parent
    )
    first, *others = kept = [files[0] for files in by_folder.values()]
    folders = [file.relative.split("/")[:-1] for file in kept]
    shared = set(folders[0]).intersection(*folders)
    choices = sorted("/".join(name for name in names if name not in shared) for names in folders)
    if not others:
        kept = list({file.stem: file for file in same if file.suffix == first.suffix}.values())
    elif all(filecmp.cmp(first.path, other.path, shallow=False) for other in others):
        kept = [first]
    elif re.search(r"\d", "".join(shared)) and len({re.sub(r"\d", "", choice) for choice in choices}) == 1:
        kept = [replace(file, rest=f"{file.rest}_{file.path.parent.name}") for file in kept]  # as in 07/T1 and 07/T2
    else:
        raise ValueError(
            f"{first.name} and {others[-1].name} are named as one recording, but differ. If they are two pipelines', "
            f"choose one of {list(filter(None, choices))} with pipeline, or use a glob; if two people's, write the ids "
            "in full in the table; if two sessions', name their folders ses-1 and ses-2."
        )
    twins = {file.path for file in same}.difference(file.path for file in kept)
    report.skipped |= dict.fromkeys(sorted(twins), f"the same recording as {first.name}")
    return kept


def group(files: Iterable[File], key: Callable[[File], Hashable]) -> dict[Hashable, list[File]]:
    """Return the files by their keys, in the order in which those first appear."""
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _holds_series(file: File) -> bool:
    """Beside matrices lie lists of regions and maps of one row, whose names do not tell them from scans."""
    try:
        values = read_content(file, transpose=False).values if file.layout is PLAIN else None
    except OSError, ValueError:
        return False
    return values is None or (max(values.shape) >= MIN_FRAMES and min(values.shape) > 1 and not is_matrix(values))


def _of_atlases(files: list[File], wanted: Sequence[str]) -> list[File]:
    by_atlas = group((file for file in files if file.atlas), lambda file: str(file.atlas).casefold())
    choices = sorted(str(same[0].atlas) for same in by_atlas.values())
    if not wanted and len(choices) > 1:
        raise ValueError(
            f"The files mix {len(choices)} atlases: {', '.join(choices)}. Choose with atlas={choices[0]!r}."
        )
    if absent := [atlas for atlas in wanted if atlas.casefold() not in by_atlas]:
        raise ValueError(f"No file names the atlas {absent[0]!r}. The files name {', '.join(choices) or 'none'}.")
    return [file for atlas in wanted for file in by_atlas[atlas.casefold()]] or files


def _of_pipeline(files: list[File], wanted: str) -> list[File]:
    """A pipeline is chosen by its whole name, or by words of its files' paths."""

    def words(text: str) -> set[str]:
        return {*re.split(r"[_/\\]", text.casefold()), *re.split(r"[-_/\\.]", text.casefold())}

    asked = set(re.split(r"[_/\\]", wanted.casefold()))
    chosen = (
        [file for file in files if file.pipeline.casefold() == wanted.casefold()]
        or [file for file in files if f"/{wanted}/" in f"/{file.relative}"]
        or [file for file in files if asked <= words(f"{file.relative}/{file.layout.tool}")]
        or [file for file in files if asked <= words(str(file.path))]
    )
    if not chosen:
        choices = sorted({file.pipeline for file in files} - {""})
        raise ValueError(f"No file is of the pipeline {wanted!r}. The files name {some(choices) or 'none'}.")
    return [replace(file, rest=f"{file.rest}_{wanted}") for file in _preferred(chosen)]


def _preferred(files: list[File]) -> list[File]:
    """Keep what each tool means to be used, and stop if that leaves two pipelines."""
    kept = []
    for own in group(files, lambda file: file.layout).values():
        preferred = ([file for file in own if re.search(pattern, file.pipeline)] for pattern in own[0].layout.preferred)
        kept += next(filter(None, preferred), own)
    mixes_tools = len({file.layout.tool for file in kept} - {PLAIN.tool}) > 1
    pipelines = group(kept, lambda file: f"{file.layout.tool * mixes_tools}_{file.pipeline}".strip("_"))
    # Files that name no pipeline are another one if they repeat the recordings of those that do.
    named = {file.recording for file in kept if file.pipeline}
    if not any(file.recording in named for file in pipelines.get("", ())):
        pipelines.pop("", None)
    if len(pipelines) > 1:
        choices = sorted(map(str, pipelines))
        examples = "; ".join(f"{name or 'unnamed'} ({pipelines[name][0].relative})" for name in choices[:20])
        raise ValueError(
            f"The files mix {len(pipelines)} pipelines: {examples}. Choose with pipeline={choices[-1]!r}, or a glob."
        )
    return kept
