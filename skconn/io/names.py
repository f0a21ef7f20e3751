"""What file names say: which files are scans, whose they are, and which atlas they use."""

import glob
import os
import re
from collections.abc import Container, Iterable, Iterator
from itertools import combinations
from pathlib import Path

from skconn.io.reading import SUFFIXES, split_suffix


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z\d])(?:{pattern})(?![a-z\d])", re.IGNORECASE)


_SERIES = re.compile(r"time_?series|ptseries|^ROISignals_|^ROI_Subject|_TCs\.|^dr_stage1_", re.IGNORECASE)
_NOT_SERIES = _words(
    r"confounds|regressors|participants|phenotypic|readme|license|changes|sessions|desc-motion|relmat|meas-[a-z]+_edges"
)
_BIDS_SUBJECT = _words(r"sub-[a-z\d]+")
_RUN = _words(r"(?:ses|run|task|acq|dir|echo)-[a-z\d]+|(?:session|ses|run|visit)_?\d\d?|rest_?\d|condition\d+")
_ATLAS = _words(
    r"(?:atlas|seg|desc|feature|space|stat)-[a-z\d]+|rois_[a-z]+\d*|aal\d*|ho|msdl|cc[24]00|yeo1?7"
    r"|(?:craddock|dosenbach|difumo|glasser|gordon|power|schaefer|shen)\d{2,4}"
)
_ID_PREFIXES = {"sub", "subj", "subject", "participant"}


def find_scan_files(source: str | Path | Iterable[str | Path], table: Path | None) -> list[Path]:
    """Return the files of a folder, a glob or a list, with one format of each scan and without the table."""
    if not isinstance(source, str | Path):
        return [path for item in source for path in find_scan_files(item, table)]
    root = Path(source).expanduser()
    if root.is_file():
        return [root]
    matches = [root] if root.is_dir() else map(Path, glob.glob(str(root), recursive=True))  # noqa: PTH207
    found = (path for match in matches for path in (_walk(match) if match.is_dir() else [match]))
    paths = [path for path in found if not (table and path.name == table.name and path.samefile(table))]
    chosen = _scans_among(paths)
    if not chosen:
        raise FileNotFoundError(
            f"Found no scans at {source}. Give a folder or glob of {', '.join(SUFFIXES[:-1])} files."
        )
    return chosen


def check_one_atlas(paths: list[Path]) -> None:
    """Refuse files whose names show two atlases, or two ways of preprocessing."""
    kinds = {"_".join(_ATLAS.findall(path.name)).lower(): path for path in reversed(paths)}
    kinds.pop("", None)
    if len(kinds) > 1:
        examples = "; ".join(f"{kind} ({path.name})" for kind, path in sorted(kinds.items())[:5])
        raise ValueError(f"The files mix {len(kinds)} atlases or pipelines: {examples}. Choose one with a glob.")


def id_key(subject: str) -> tuple[str, ...]:
    """Reduce an id to its words and numbers, without a ``sub-`` prefix, case, punctuation or leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)\.0$", "", subject.casefold()))
    if len(parts) > 1 and parts[0] in _ID_PREFIXES:
        del parts[0]
    # BIDS drops the punctuation between words, as in sub-NDARINV12 for NDAR_INV12. Numbers stay apart.
    joined = re.sub(r"(?<=\D) (?=\D)", "", " ".join(parts))
    return tuple(part.lstrip("0") or "0" for part in joined.split())


def subject_names(paths: list[Path]) -> list[str]:
    """Return each file's BIDS subject, or else its path below the common folder without runs and atlases."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    names = []
    for path in paths:
        relative = str(path.absolute().with_name(split_suffix(path.name)[0]))[len(root) :]
        bids = _BIDS_SUBJECT.findall(relative)
        names.append(bids[-1] if bids else "_".join(re.findall(r"[^\W_]+", _ATLAS.sub("", _RUN.sub("", relative)))))
    return [name or path.name for name, path in zip(names, paths, strict=True)]


def match_ids(names: list[str], keys: Container[tuple[str, ...]]) -> list[tuple[str, ...] | None]:
    """Return the key of the longest id in each subject name, or None."""
    matches = []
    for name, number in zip(names, _subject_numbers(names), strict=True):
        words = name.split("_")
        spans = ["_".join(words[start:stop]) for start, stop in combinations(range(len(words) + 1), 2)]
        candidates = sorted((span for span in spans if not span.isdigit()), key=len, reverse=True)
        if number and not _BIDS_SUBJECT.fullmatch(name):
            candidates.append(number)
        matches.append(next((key for key in map(id_key, candidates) if key in keys), None))
    return matches


def _subject_numbers(names: list[str]) -> list[str | None]:
    """Of a name's numbers, the subject's has more digits and more values among files than a site's or a run's."""
    numbers = [re.findall(r"\d+", name) for name in names]
    places = {}
    for count in set(map(len, numbers)) - {0}:
        columns = zip(*(found for found in numbers if len(found) == count), strict=True)
        scores = [len("".join(set(column))) for column in columns]
        places[count] = scores.index(max(scores))
    return [found[places[len(found)]] if found else None for found in numbers]


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        yield from (Path(folder, name) for name in files if not name.startswith((".", "~")))


def _scans_among(paths: list[Path]) -> list[Path]:
    """Pipelines write many tables. Where some are named as time series, the others are none."""
    names = {path: split_suffix(path.name) for path in paths if not _NOT_SERIES.search(path.name)}
    readable = [path for suffix in SUFFIXES for path in names if names[path][1] == suffix]
    series = [path for path in readable if _SERIES.search(path.name)] or readable
    return sorted({(path.parent, names[path][0]): path for path in reversed(series)}.values())
