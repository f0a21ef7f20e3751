"""What file names say: which files are scans, whose they are, and which atlas they use."""

import glob
import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from skconn.io.reading import SUFFIXES, split_suffix


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z\d])(?:{pattern})(?![a-z\d])", re.IGNORECASE)


_SERIES = re.compile(r"time_?series|ptseries|^ROISignals_|^ROI_Subject|_TCs\.|^dr_stage1_", re.IGNORECASE)
_NOT_SERIES = _words(r"confounds|regressors|participants|phenotypic|readme|license|changes|sessions|desc-motion")
_BIDS_SUBJECT = _words(r"sub-[a-z\d]+")
_RUN = _words(r"(?:ses|run|task|acq|dir|echo)-[a-z\d]+|(?:session|ses|run|rest|visit|condition)_?\d{1,3}")
_ATLAS = _words(
    r"(?:atlas|seg|desc|feature|space|stat)-[a-z\d]+|rois_[a-z]+\d*"
    r"|(?:aal|cc|craddock|dosenbach|difumo|glasser|gordon|power|schaefer|shen|yeo)_?\d{1,4}|aal|ho|msdl"
)
_ID_PREFIXES = {"sub", "subj", "subject", "participant"}


def find_scan_files(source: str | Path | Iterable[str | Path], table: Path | None) -> list[Path]:
    """Return the files of a folder, a glob or a list, with one format of each scan and without the table."""
    if not isinstance(source, str | Path):
        return [path for item in source for path in find_scan_files(item, table)]
    root = Path(source).expanduser()
    if root.is_file():
        return [root]
    if root.is_dir():
        paths = _scans_among(list(_walk(root)))
    else:
        matches = map(Path, glob.glob(str(root), recursive=True))  # noqa: PTH207, since Path.glob is relative only
        paths = [path for path in matches if path.is_file()]
    chosen: dict[tuple[Path, str], Path] = {}
    names = {path: split_suffix(path.name) for path in paths}
    for suffix in SUFFIXES:
        for path in sorted(path for path in paths if names[path][1] == suffix):
            if not _NOT_SERIES.search(path.name) and not (table and path.name == table.name and path.samefile(table)):
                chosen.setdefault((path.parent, names[path][0]), path)
    if not chosen:
        raise FileNotFoundError(
            f"Found no scans at {source}. Give a folder or glob of {', '.join(SUFFIXES[:-1])} files."
        )
    return sorted(chosen.values())


def check_one_atlas(paths: list[Path]) -> None:
    """Refuse files whose names show two atlases, or two ways of preprocessing."""
    kinds = {"_".join(_ATLAS.findall(path.name)).lower(): path for path in reversed(paths)}
    kinds.pop("", None)
    if len(kinds) > 1:
        examples = "; ".join(f"{kind} ({path.name})" for kind, path in sorted(kinds.items())[:5])
        raise ValueError(f"The files mix {len(kinds)} atlases or pipelines: {examples}. Choose one with a glob.")


def id_key(subject: str) -> tuple[str, ...]:
    """Reduce an id to its words and numbers, without a ``sub-`` prefix, letter case or leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)\.0$", "", subject.casefold()))
    if len(parts) > 1 and parts[0] in _ID_PREFIXES:
        del parts[0]
    return tuple(part.lstrip("0") or "0" for part in parts)


def subject_names(paths: list[Path]) -> list[str]:
    """Return each file's BIDS subject, or else its path below the common folder without runs and atlases."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    names = []
    for path in paths:
        relative = str(path.absolute().with_name(split_suffix(path.name)[0]))[len(root) :]
        bids = _BIDS_SUBJECT.findall(relative)
        names.append(bids[-1] if bids else "_".join(re.findall(r"[^\W_]+", _ATLAS.sub("", _RUN.sub("", relative)))))
    return [name or path.name for name, path in zip(names, paths, strict=True)]


def match_id(name: str, keys: Container[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Return the key of the longest id in a subject name, if there is one.

    A bare number counts only if it is the name's longest, so that a site or a run is not taken for a subject.
    """
    words = name.split("_")
    spans = ["_".join(words[start:stop]) for start in range(len(words)) for stop in range(start + 1, len(words) + 1)]
    numbers = [] if _BIDS_SUBJECT.fullmatch(name) else re.findall(r"\d+", name)
    candidates = [span for span in spans if not span.isdigit()] + sorted(numbers, key=len, reverse=True)[:1]
    return next((key for span in sorted(candidates, key=len, reverse=True) if (key := id_key(span)) in keys), None)


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        yield from (Path(folder, name) for name in files if not name.startswith((".", "~")))


def _scans_among(paths: list[Path]) -> list[Path]:
    """Pipelines write many tables. Where some are named as time series, the others are none."""
    readable = [path for path in paths if split_suffix(path.name)[1] in SUFFIXES and not _NOT_SERIES.search(path.name)]
    return [path for path in readable if _SERIES.search(path.name)] or readable
