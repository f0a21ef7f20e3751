"""Checks that a cohort's files have one atlas, and a row a frame."""

from collections import Counter
from pathlib import Path

from skconn.data.scans import Scan
from skconn.numerics.signals import looks_transposed


def check_same_regions(scans: dict[Path, Scan], transposed: bool) -> None:
    """Refuse files that differ in the number or the names of their regions."""
    by_width = {scan.shape[1]: path for path, scan in reversed(scans.items())}
    if len(by_width) > 1:
        counts = Counter(scan.shape[1] for scan in scans.values()).most_common(5)
        widths = ", ".join(f"{width} in {count} (such as {by_width[width].name})" for width, count in counts)
        message = f"The files differ in their number of regions: {widths}. If they mix atlases, choose one with a glob."
        if len({scan.shape[0] for scan in scans.values()}) == 1:
            message += f" All have as many frames, so they may be {_other_way_round(transposed)}."
        raise ValueError(message)
    by_names = {tuple(scan.region_names): path for path, scan in reversed(scans.items()) if scan.region_names}
    if len(by_names) > 1:
        (names, path), (others, other_path) = list(by_names.items())[:2]
        name, other = next(pair for pair in zip(names, others, strict=True) if pair[0] != pair[1])
        raise ValueError(
            f"{path} has region {name!r} where {other_path} has {other!r}. Use one atlas and one order of regions."
        )


def check_frames_are_rows(scans: dict[Path, Scan], transposed: bool) -> None:
    """Refuse a cohort that is much smoother along its rows than down its columns, as BOLD is over time."""
    if looks_transposed([scan.signals for scan in scans.values() if not _has_worded_names(scan)]):
        raise ValueError(
            f"The signals, as in {next(iter(scans))}, are smoother from region to region than from frame to frame, so "
            f"the files look {_other_way_round(transposed)}. If they are not, pass check_orientation=False."
        )


def _other_way_round(transposed: bool) -> str:
    if transposed:
        return "stored frames by regions already: leave out transpose"
    return "stored regions by frames: pass transpose=True"


def _has_worded_names(scan: Scan) -> bool:
    """Numbers, or R's V1, V2, ..., could as well name frames."""
    return len({name.rstrip("0123456789") for name in scan.region_names or ()}) > 1
