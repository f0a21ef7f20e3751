"""What a table's columns are: regions, time, or something else."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from skconn.data.matrices import is_matrix
from skconn.io.files import Content, name_key
from skconn.io.runs import spread_frames

Header = tuple[str, ...] | None

# Fewer numbers than this could rise by chance.
MIN_RISING = 8

# These match a `name_key`.
_SECONDS = re.compile(r"(time|t)?(in)?(seconds?|secs?)|times")
_TIME = re.compile(rf"index|unnamed\d+|frames?|volumes?|time(points?|ms)?|onset|{_SECONDS.pattern}")
_RUN = re.compile(r"(session|ses|run)(number|id)?")
_COVARIATE = re.compile(
    r"file|subbrick|(subject|participant)(id)?|source|node|label|group|diagnosis|condition|trialtype|age|sex|site"
    r"|((trans|rot)[xyz]|globalsignal|csf|whitematter)(derivative1)?(power2)?"
    r"|framewisedisplacement|(std)?dvars|([at]compcor|cosine|motionoutlier|nonsteadystateoutlier)\d+"
)
# 3dROIstats' statistics; the first that a file has is read.
_STATISTICS = "Mean NZMean Med NZMed Mode NZMod Sum NZSum Sigma NZSigma Min NZMin Max NZMax NZcount Volume".split()  # noqa: SIM905


def is_region(name: str) -> bool:
    """Tell whether a column may hold a signal, by its name."""
    return not any(kind.fullmatch(name_key(name)) for kind in (_TIME, _RUN, _COVARIATE))


def to_content(values: np.ndarray, header: Header, labels: dict[int, list[str]], transpose: bool) -> Content:
    """Return a table's regions, with a censored frame wherever its index or its sessions show a gap."""
    if values.shape[1] == len(values) + 1 and _is_matrix_with_labels(values, header, labels):
        return Content(values[:, 1:], header and header[1:])
    if transpose:
        values, header, labels = _transposed(values, header, labels)
    regions, times, runs = _roles(header) if header else (range(values.shape[1]), [], [])
    regions = [column for column in regions if column not in labels] if labels else regions
    for column in set(labels).difference(times, runs):
        if not header or is_region(header[column]):
            _check_labels_name_frames(labels[column])
    while len(regions) > 1 and _frame_steps(values[:, regions[0]]) is not None:
        if _frame_steps(values[:, regions[-1]]) is not None:
            break
        times, regions = [*times, regions[0]], regions[1:]
    if header and "" in header:
        for column in (k for k in regions if not header[k] and not np.isnan(values[:, k]).all()):
            raise ValueError(f"the header has no name for column {column + 1}, which is no index. Name it.")
        regions = [column for column in regions if header[column]]
    if len(regions) == values.shape[1]:
        return Content(values, header)

    signals, tr = values.take(regions, axis=1), None
    steps = np.ones(len(values) - 1, int)
    for column in times:
        if (found := _frame_steps(values[:, column])) is not None:
            steps = np.maximum(steps, found)
            if header and _SECONDS.fullmatch(name_key(header[column])):
                tr = round(float(np.diff(values[:, column])[found == 1].mean()), 6)
    for column in runs:
        marks = np.array(labels[column]) if column in labels else np.nan_to_num(values[:, column])
        steps = np.maximum(steps, 1 + (marks[1:] != marks[:-1]))
    signals = spread_frames(signals, np.concatenate([[0], steps.cumsum()]))
    return Content(signals, header and [header[column] for column in regions], tr=tr)


@lru_cache(maxsize=8)
def _roles(header: tuple[str, ...]) -> tuple[Sequence[int], list[int], list[int]]:
    """Return the columns that may be regions, those named as time, and those named as runs."""
    regions = [column for column, name in enumerate(header) if is_region(name)]
    statistics = {header[column].partition("_")[0] for column in regions}
    if len(statistics) > 1 and statistics <= set(_STATISTICS):
        chosen = min(statistics, key=_STATISTICS.index)
        regions = [column for column in regions if header[column].startswith(f"{chosen}_")]
    times, runs = ([k for k, name in enumerate(header) if kind.fullmatch(name_key(name))] for kind in (_TIME, _RUN))
    return regions, times, runs


def _is_matrix_with_labels(values: np.ndarray, header: Header, labels: dict[int, list[str]]) -> bool:
    """A matrix's rows are named as its columns are."""
    if not header:
        return False
    if 0 in labels:
        return tuple(labels[0]) == header[1:] or [name.lstrip("'") for name in labels[0]] == list(header[1:])
    is_listed = all(name.isdigit() for name in header[1:]) and np.array_equal(values[:, 0], np.array(header[1:], int))
    return is_listed and is_matrix(values[:, 1:])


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
        numbers = np.array([header[column] for column in frames], int)
        values = spread_frames(values, numbers - numbers[0]) if (np.diff(numbers) > 0).all() else values
    return values, names, {}


def _check_labels_name_frames(labels: list[str]) -> None:
    stems = {re.sub(r"\d", "", name_key(label)) for label in labels}
    if (len(stems) > 2 and len(set(labels)) == len(labels)) or stems & {"roi", "region", "parcel"}:
        raise ValueError(
            f"its rows are named like regions ({labels[0]!r}, {labels[-1]!r}), so it looks stored regions by frames. "
            "If so, pass transpose=True; if not, remove that column."
        )


def _frame_steps(column: np.ndarray) -> np.ndarray | None:
    """Return by how many frames an index or a time moves from row to row, or None for a signal.

    It jumps where frames were dropped, and starts again where runs were joined, which counts as a jump of two.
    """
    steps = column[1:] - column[:-1]
    rising = steps[steps > 0]
    if len(steps) < 2 or len(rising) < 0.9 * len(steps):
        return None
    if len(column) < MIN_RISING:
        return steps.astype(int) if column[0] in (0, 1) and (steps == 1).all() else None
    unit = np.mean(rising[rising < 1.5 * rising.min()])
    is_even = np.abs(rising / unit - (rising / unit).round()).max() < 0.2 and 4 * np.sum(rising < 1.5 * unit) > len(
        steps
    )
    if not (is_even or ((column % 1 == 0).all() and len(rising) == len(steps))):
        return None
    return np.where(steps > 0, (steps / unit).round(), 2).clip(1, 10**9).astype(int)
