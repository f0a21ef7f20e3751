"""What a table's columns are: regions, time, or something else."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from skconn.data.matrices import is_matrix
from skconn.io.files import Content, name_key
from skconn.io.runs import space_frames

Header = tuple[str, ...] | None

# Fewer numbers than this could rise by chance.
MIN_RISING = 8

# These match a `name_key`.
_SECONDS = re.compile(r"(time|t)?(in)?(seconds?|secs?)|times")
_TIME = re.compile(rf"index|unnamed\d+|frames?|volumes?|time(points?|ms)?|onset|{_SECONDS.pattern}")
_RUN = re.compile(r"(session|ses|run)(number|id)?")
CONN_NUISANCE = re.compile(r"(gr[ae]ymatter|whitematter|csf|realignment|scrubbing)\d*|effectof.*|qctimeseries\d*")
_COVARIATE = re.compile(
    r"file|subbrick|(subject|participant)(id)?|label|group|diagnosis|condition|trialtype|age|sex|site"
    r"|((trans|rot)[xyz]|globalsignal|csf|whitematter)(derivative1)?(power2)?"
    rf"|{CONN_NUISANCE.pattern}"
    r"|framewisedisplacement|(std)?dvars|([at]compcor|cosine|motionoutlier|nonsteadystateoutlier)\d+"
)
# 3dROIstats' statistics; the first that a file has is read.
_STATISTICS = "Mean NZMean Med NZMed Mode NZMod Sum NZSum Sigma NZSigma Min NZMin Max NZMax NZcount Volume".split()  # noqa: SIM905


def to_content(values: np.ndarray, header: Header, labels: dict[int, list[str]], transpose: bool) -> Content:
    """Return a table's regions, with a censored frame wherever its index or its sessions show a gap."""
    if header and values.shape[1] > len(values) and (matrix := _labelled_matrix(values, header, labels)):
        return matrix
    if transpose:
        values, header, labels = _transposed(values, header, labels)
    regions, times, runs = _roles(header) if header else (range(values.shape[1]), [], [])
    for column in (column for column in labels if column in regions):
        _check_labels_name_frames(labels[column])
    regions = [column for column in regions if column not in labels] if labels else regions
    while len(regions) > 1 and _counts_frames(values[:, regions[0]]) and not _counts_frames(values[:, regions[-1]]):
        times, regions = [*times, regions[0]], regions[1:]
    for column in [k for k in {*regions[:1], *regions[-1:]} if _marks_blocks(values, k)]:
        runs = [*runs, column] if (np.diff(values[:, column]) >= 0).all() else runs
        regions = [other for other in regions if other != column]
    if header and "" in header:
        for column in (k for k in regions if not header[k] and not np.isnan(values[:, k]).all()):
            raise ValueError(f"the header has no name for column {column + 1}, which is no index. Name it.")
        regions = [column for column in regions if header[column]]
    if len(regions) == values.shape[1]:
        return Content(values, header)

    steps, tr = np.ones(len(values) - 1, int), None
    for column in (column for column in times if _counts_frames(values[:, column])):
        moves = np.diff(values[:, column])
        unit = _usual_step(moves)
        # An index jumps where frames were dropped, and starts again where runs were joined.
        steps = np.maximum(steps, np.where(moves > 0, (moves / unit).round().clip(max=1e9), 2).astype(int))
        tr = round(unit, 6) if header and _SECONDS.fullmatch(name_key(header[column])) else tr
    for column in runs:
        marks = np.array(labels[column]) if column in labels else np.nan_to_num(values[:, column])
        steps = np.maximum(steps, 1 + (marks[1:] != marks[:-1]))
    signals = space_frames(values.take(regions, axis=1), steps)
    return Content(signals, header and [header[column] for column in regions], tr=tr)


@lru_cache(maxsize=8)
def _roles(header: tuple[str, ...]) -> tuple[Sequence[int], list[int], list[int]]:
    """Return the columns that may be regions, those named as time, and those named as runs."""
    keys = list(map(name_key, header))
    times, runs, others = (
        [k for k, key in enumerate(keys) if kind.fullmatch(key)] for kind in (_TIME, _RUN, _COVARIATE)
    )
    regions = sorted(set(range(len(header))).difference(times, runs, others))
    statistics = {header[column].partition("_")[0] for column in regions}
    if len(statistics) > 1 and statistics <= set(_STATISTICS):
        chosen = min(statistics, key=_STATISTICS.index)
        regions = [column for column in regions if header[column].startswith(f"{chosen}_")]
    return regions, times, runs


def _labelled_matrix(values: np.ndarray, header: tuple[str, ...], labels: dict[int, list[str]]) -> Content | None:
    """A matrix's rows are named as its columns are."""
    for names in labels.values():
        if len(set(names)) == len(names) and set(names) <= set(header):
            return Content(values[:, list(map(header.index, names))], names)
    if is_matrix(values[:, 1:]) and header[1:] == tuple(f"{number:.0f}" for number in values[:, 0]):
        return Content(values[:, 1:], header[1:])
    return None


def _transposed(
    values: np.ndarray, header: Header, labels: dict[int, list[str]]
) -> tuple[np.ndarray, Header, dict[int, list[str]]]:
    """The last column of labels, or a first one of rising whole numbers, becomes the header."""
    names, first = tuple(labels[max(labels)]) if labels else None, values[:, 0]
    frames = [column for column in range(values.shape[1]) if column not in labels]
    if (first % 1 == 0).all() and (np.diff(first) > 0).all() and (header or (values[:, 1:] % 1 > 0).any()):
        names, frames = names or tuple(f"{number:.0f}" for number in first), frames[1:]
    values = values[:, frames].T.copy()
    if header and all(header[column].isdigit() for column in frames):
        steps = np.diff(np.array([header[column] for column in frames], int))
        values = space_frames(values, steps) if (steps > 0).all() else values
    return values, names, {}


def _check_labels_name_frames(labels: list[str]) -> None:
    stems = {re.sub(r"\d", "", name_key(label)) for label in labels}
    if (len(stems) > 2 and len(set(labels)) == len(labels)) or stems & {"roi", "region", "parcel"}:
        raise ValueError(
            f"its rows are named like regions ({labels[0]!r}, {labels[-1]!r}), so it looks stored regions by frames. "
            "If so, pass transpose=True; if not, remove that column."
        )


def _counts_frames(column: np.ndarray) -> bool:
    """Tell an index, or a column of times, from a signal: it nearly always rises, by multiples of one step."""
    moves = column[1:] - column[:-1]
    rises = moves[moves > 0]
    if len(moves) < 2 or len(rises) < 0.9 * len(moves):
        return False
    if len(column) < MIN_RISING:
        return column[0] in (0, 1) and bool((moves == 1).all())
    steps = rises / _usual_step(moves)
    is_even = np.abs(steps - steps.round()).max() < 0.2 and np.mean(steps < 1.5) > 0.25
    return bool(is_even or (len(rises) == len(moves) and (column % 1 == 0).all()))


def _marks_blocks(values: np.ndarray, column: int) -> bool:
    """Among decimals, whole numbers that seldom change are sessions or conditions."""
    if not all(map(float.is_integer, values[:, column])):
        return False
    n_changes = np.count_nonzero(np.diff(values[:, column]))
    return bool(0 < MIN_RISING * n_changes <= len(values) and (values % 1 > 0).any())


def _usual_step(moves: np.ndarray) -> float:
    """Average the smallest steps, since times are rounded."""
    rises = moves[moves > 0]
    return float(rises[rises < 1.5 * rises.min()].mean())
