"""Alignment of a prior over an atlas's regions with the columns of each scan."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from skconn.data.scans import Scan, region_code


class AlignedPrior:
    """A checked prior, from which ``prior[index]`` gives the matrix for the columns of that scan.

    Entries are NaN for a patch that lies in no atlas region.
    """

    def __init__(self, prior: Any, scans: Sequence[Scan]) -> None:
        matrix, names = _read(prior)
        self._matrix = np.pad(matrix, (0, 1), constant_values=np.nan)
        cohort_names = next((scan.region_names for scan in scans if scan.region_names), None)
        by_code = {code: name for name, code in getattr(prior, "attrs", {}).get("codes", {}).items()}
        self._rows = []
        for index, scan in enumerate(scans):
            regions = scan.covariates.get("atlas_regions")
            if regions is not None:
                _check_patches(index, scan, regions, names)
                self._rows.append(
                    _look_up(index, regions, names, by_code, "Use the atlas that the prior was written for.")
                )
            elif names and cohort_names:
                mend = "Give both the same names, or pass prior.to_numpy() if its order is the scans'."
                self._rows.append(_look_up(index, cohort_names, names, by_code, mend))
            elif len(matrix) == scan.shape[1]:
                self._rows.append(np.arange(len(matrix)))
            else:
                raise ValueError(
                    f"prior has {len(matrix)} regions, but the scans have {scan.shape[1]}. Use a prior for their "
                    "atlas, or name the regions of both so that they can be matched."
                )

    def __getitem__(self, index: int) -> np.ndarray:
        return self._matrix[np.ix_(self._rows[index], self._rows[index])]


def _read(prior: Any) -> tuple[np.ndarray, dict[str, int]]:
    """Return the matrix, and the row of each name if it has names."""
    matrix = np.asarray(prior)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"prior must be a square matrix, with any region names as index and columns; got shape {matrix.shape}."
        )
    matrix = matrix.astype(np.float32)
    if not np.isfinite(matrix).all():
        raise ValueError("prior holds NaN or infinity. Use 1 for affiliated regions and 0 for the others.")
    if not hasattr(prior, "columns") or list(prior.columns) == list(prior.index) == list(range(len(matrix))):
        return matrix, {}
    rows, columns = [str(name) for name in prior.index], [str(name) for name in prior.columns]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"prior names region {repeated[0]!r} more than once. Give each region its own name.")
    if stray := sorted(set(columns) - set(rows)):
        raise ValueError(f"prior has a column {stray[0]!r} but no such row. Use the region names as index and columns.")
    return matrix[[rows.index(name) for name in columns]], {name: row for row, name in enumerate(columns)}


def _check_patches(index: int, scan: Scan, regions: Sequence[str], names: dict[str, int]) -> None:
    if not names:
        raise ValueError(
            f"Scan {index} is made of patches, which find their prior by the name of their atlas region. "
            "Pass prior as a DataFrame with the region names as index and columns."
        )
    if len(regions) != scan.shape[1]:
        raise ValueError(f"Scan {index} has {len(regions)} atlas_regions for {scan.shape[1]} columns. Give one each.")
    if not any(regions):
        raise ValueError(f"No patch of scan {index} has an atlas region. Draw the patches with an atlas, or no prior.")


def _look_up(index: int, regions: Sequence[str], names: dict[str, int], by_code: dict, mend: str) -> np.ndarray:
    regions = [region if region in names else by_code.get(region_code(region), region) for region in regions]
    if missing := sorted({region for region in regions if region and region not in names}):
        raise ValueError(f"prior lacks {len(missing)} regions of scan {index}, such as {missing[0]!r}. {mend}")
    return np.array([names.get(region, -1) for region in regions])
