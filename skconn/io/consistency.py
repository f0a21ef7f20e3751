"""Giving a cohort's files the same regions, and checking that they have a row a frame."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from skconn.io.files import Content
from skconn.io.notes import Report, some
from skconn.numerics.signals import looks_transposed

Contents = dict[str, Content]  # by the file's name


def align_regions(contents: Contents, are_matrices: bool, transposed: bool, report: Report) -> Contents:
    """Give a file the regions that it lacks as dead ones, or refuse files whose regions cannot be lined up."""
    kinds = {tuple(content.names): name for name, content in reversed(contents.items()) if content.names}
    if len(kinds) > 1 and (names := _all_names(kinds)):
        places = {name: place for place, name in enumerate(names)}
        for name, content in contents.items():
            if content.names and len(content.names) < len(names):
                columns = [places[region] for region in content.names]
                contents[name] = _widen(content, columns, len(names), are_matrices)._replace(names=names)
                absent = sorted(set(names).difference(content.names))
                report.tell("Regions that a file lacks count as dead", f"{name} lacks {some(absent)}")
    width = max(content.values.shape[1] for content in contents.values())
    for name, content in contents.items():
        if not content.names and content.values.shape[1] < width <= content.values.shape[1] + content.n_empty:
            contents[name] = _widen(content, list(range(content.values.shape[1])), width, are_matrices)
    _check_widths(contents, transposed)
    return contents


def check_frames_are_rows(contents: Contents, transposed: bool) -> None:
    """Refuse a cohort whose rows behave as regions."""
    sample = list(contents.values())[:: max(len(contents) // 8, 1)]
    if looks_transposed([content.values for content in sample if not _has_worded_names(content)]):
        raise ValueError(
            f"In {next(iter(contents))} and others, the rows differ as regions do, in their levels or more than the "
            f"columns, so the files look {_other_way_round(transposed)}. If they are not, pass check_orientation=False."
        )


def _all_names(kinds: dict[tuple[str, ...], str]) -> tuple[str, ...] | None:
    """Return the names of all files in their shared order, or None if only the files' widths can tell of a fault."""
    widest = max(kinds, key=len)
    order = TopologicalSorter[str]()
    for names in kinds:
        for before, name in pairwise(names):
            order.add(name, before)
    try:
        union = tuple(order.static_order())
    except CycleError:
        union = ()
    # Names that only count the columns do not say which region is missing.
    lacking = [names for names in kinds if len(names) < len(union)]
    if len(widest) >= 0.9 * len(union) > 0 and all(
        2 * len(names) > len(union) and not _counts(names) for names in lacking
    ):
        return union
    for names in kinds:
        for name, other in zip(names, widest, strict=False):
            if name != other and len(names) == len(widest):
                raise ValueError(
                    f"{kinds[widest]} has region {other!r} where {kinds[names]} has {name!r}. "
                    "Use one atlas and one order of regions."
                )
    return None


def _counts(names: tuple[str, ...]) -> bool:
    stem, first = names[0].rstrip("0123456789"), names[0].endswith("1")
    return all(name.removeprefix(stem).lstrip("0") == str(k).lstrip("0") for k, name in enumerate(names, first))


def _widen(content: Content, columns: list[int], width: int, is_matrix: bool) -> Content:
    rows = columns if is_matrix else list(range(len(content.values)))
    values = np.full((width if is_matrix else len(rows), width), np.nan, content.values.dtype)
    values[np.ix_(rows, columns)] = content.values
    return content._replace(values=values, positions=None)


def _check_widths(contents: Contents, transposed: bool) -> None:
    examples = {content.values.shape[1]: name for name, content in reversed(contents.items())}
    if len(examples) == 1:
        return
    arrays = [content.values for content in contents.values()]
    counts = Counter(array.shape[1] for array in arrays).most_common(5)
    widths = ", ".join(f"{width} in {count} (such as {examples[width]})" for width, count in counts)
    mend = "If they mix atlases, choose one with atlas or a glob; if some lack regions, give all a header of names."
    usual, lengths = counts[0][0], {len(array) for array in arrays}
    if all(len(array) == usual for array in arrays if array.shape[1] != usual) and len(lengths) > 1:
        mend = "Some are stored the other way round: save all with a row a frame."
    elif len(lengths) == 1 and not any(map(_has_worded_names, contents.values())):
        is_wide = len(arrays[0]) < min(examples) and not looks_transposed([array.T for array in arrays])
        if is_wide or looks_transposed(arrays):
            mend = f"All have {len(arrays[0])} rows, so they look {_other_way_round(transposed)}."
    raise ValueError(f"The files differ in their number of regions: {widths}. {mend}")


def _other_way_round(transposed: bool) -> str:
    if transposed:
        return "stored frames by regions already: leave out transpose"
    return "stored regions by frames: pass transpose=True"


def _has_worded_names(content: Content) -> bool:
    """Numbers, or R's V1, V2, ..., could as well name frames."""
    return len({name.rstrip("0123456789") for name in content.names or ()}) > 1
