"""What file names say: which files are scans, whose they are, and which atlas they use."""

import glob
import os
import re
from collections import Counter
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
    """Refuse files whose names, or else folders, show two atlases or two ways of preprocessing."""
    kinds = {
        "_".join(_ATLAS.findall(path.name) or _ATLAS.findall(below)).lower(): below
        for path, below in zip(paths, _below_common_folder(paths), strict=True)
    }
    kinds.pop("", None)
    if len(kinds) > 1:
        examples = "; ".join(f"{kind} ({example})" for kind, example in sorted(kinds.items())[:5])
        raise ValueError(f"The files mix {len(kinds)} atlases or pipelines: {examples}. Choose one with a glob.")


def repeated_names(paths: list[Path], subjects: Iterable[str]) -> list[str]:
    """Return the file names that a subject has in two folders, where those do not name a run or session."""
    counts = Counter(
        (path.name, subject, *_RUN.findall(str(path))) for path, subject in zip(paths, subjects, strict=True)
    )
    return [name for (name, *_), count in counts.items() if count > 1]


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
    names = []
    for relative in _below_common_folder(paths):
        bids = _BIDS_SUBJECT.findall(relative)
        names.append(bids[-1] if bids else "_".join(re.findall(r"[^\W_]+", _ATLAS.sub("", _RUN.sub("", relative)))))
    return [name or path.name for name, path in zip(names, paths, strict=True)]


def match_ids(names: list[str], keys: Container[tuple[str, ...]]) -> list[tuple[str, ...] | None]:
    """Return the key of the longest id in each subject name, or else of its subject number, or None."""
    matches = []
    numbered: dict[tuple[str, ...], re.Match[str]] = {}
    for name, number in zip(names, _subject_numbers(names), strict=True):
        words = name.split("_")
        spans = ["_".join(words[start:stop]) for start, stop in combinations(range(len(words) + 1), 2)]
        candidates = sorted((span for span in spans if not span.isdigit()), key=len, reverse=True)
        key = next((key for key in map(id_key, candidates) if key in keys), None)
        if key is None and number and not _BIDS_SUBJECT.fullmatch(name) and id_key(number[0]) in keys:
            key = id_key(number[0])
            _check_one_person(numbered.setdefault(key, number), number)
        matches.append(key)
    return matches


def _check_one_person(*numbers: re.Match[str]) -> None:
    """Groups and sites often count their subjects apart, as in patients/01 and controls/01."""
    if len({id_key(number.string[: number.end()]) for number in numbers}) > 1:
        raise ValueError(
            f"The files of {' and '.join(repr(number.string) for number in numbers)} both match the id "
            f"{numbers[0][0]}. If they are two people's, write the ids in full in the table; if two pipelines', choose "
            "one with a glob; if one person's, mark their files or folders as in ses-1 and ses-2."
        )


def _subject_numbers(names: list[str]) -> list[re.Match[str] | None]:
    """Of a name's numbers, the subject's has more digits and more values among files than a site's or a run's."""
    numbers = [list(re.finditer(r"\d+", name)) for name in names]
    places = {}
    for count in set(map(len, numbers)) - {0}:
        columns = zip(*(found for found in numbers if len(found) == count), strict=True)
        scores = [len("".join({number[0] for number in column})) for column in columns]
        places[count] = scores.index(max(scores))
    return [found[places[len(found)]] if found else None for found in numbers]


def _below_common_folder(paths: list[Path]) -> list[str]:
    """Return each path without what all share, and without its suffix."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    return [str(path.absolute().with_name(split_suffix(path.name)[0]))[len(root) :].lstrip(os.sep) for path in paths]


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
