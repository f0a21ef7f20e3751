"""The regions' names, positions and networks, which label every table and figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from skconn._utils.extras import needs_extra
from skconn.data.covariates import as_categories
from skconn.data.scans import Record, Scan, Scans, as_scans, region_code

OTHER = "Other"
YEO7 = ("Visual", "Somatomotor", "Dorsal attention", "Ventral attention", "Limbic", "Frontoparietal", "Default")
AXES = ["x", "y", "z"]

# What atlases' tables call each column, in order of preference. A ``label`` may be a code or a name.
_HEADERS = {
    "code": ["code", "index", "id", "roi_label", "label"],
    "name": ["name", "region", "region_name", "roi_name", "label"],
    "x": ["x", "r"],
    "y": ["y", "a"],
    "z": ["z", "s"],
    "network": ["network", "networks", "network_label", "yeo7", "yeo17"],
}


def name_regions(scans: Scans, regions: Any) -> list[Scan]:
    """Give scans the names, positions and networks of their regions, which graphs, tables and figures then carry.

    A scan's columns find their rows by name, or by code where its header holds numbers, such as ABIDE's ``#2001``.
    Where the header or the codes are absent or merely count, the rows must be as many as the columns, in their order.

    Parameters
    ----------
    scans : list of scans
    regions : DataFrame, path or Nifti1Image
        Anything that `read_regions` takes.

    Returns
    -------
    scans : list of Scan
        They share their signals with the input.

    See Also
    --------
    read_regions : The table of an atlas.

    Examples
    --------
    >>> regions = pd.DataFrame({"code": [2002, 2001], "name": ["Precentral_R", "Precentral_L"]})
    >>> name_regions([Scan(np.eye(2), region_names=["2001", "2002"])], regions)[0].region_names
    ('Precentral_L', 'Precentral_R')
    """
    table, named = read_regions(regions), []
    described: dict[tuple, dict[str, Any]] = {}
    for index, scan in enumerate(as_scans(scans)):
        if (key := (scan.region_names, scan.shape[1])) not in described:
            rows = table.iloc[_find_rows(table, scan, scan.title(index))]
            described[key] = {"region_names": tuple(rows["name"])}
            if "x" in rows:
                described[key]["positions"] = rows[AXES].to_numpy()
            if "network" in rows:
                described[key]["networks"] = tuple(rows["network"])
        named.append(replace(scan, **described[key]))
    return named


def read_regions(source: Any, names: Any = None) -> pd.DataFrame:
    """Read an atlas's regions from a table, or from a labelled image.

    Parameters
    ----------
    source : DataFrame, path or Nifti1Image
        A ``.csv`` or ``.tsv`` table with some of the columns ``name``, ``code`` (or ``index``), ``x``, ``y``, ``z`` and
        ``network``; or an image in MNI space, whose regions' centres are their positions.
    names : DataFrame, path or mapping, optional
        For an image, such a table or each code's name. By default, the ``.tsv`` of the same name beside it, if any.

    Returns
    -------
    regions : DataFrame
        Those columns. A region without a name is called by its network and code.

    See Also
    --------
    name_regions : Put the table on scans.
    assign_networks : Networks for a table that has positions alone.
    """
    is_path = isinstance(source, str | PathLike)
    if isinstance(source, pd.DataFrame) or (is_path and Path(source).suffix.lower() in (".csv", ".tsv")):
        table = _read_table(source)
    else:
        table = _read_image(source)
        if names is None and is_path:
            beside = Path(str(source).removesuffix(".gz")).with_suffix(".tsv")
            names = beside if beside.is_file() else None
        if names is not None:
            table = _join_names(table, names)
    if "name" not in table:
        numbers = table.get("code", table.index.to_series()).astype(str)
        table["name"] = table["network"] + " " + numbers if "network" in table else numbers
    for column in table.columns.intersection(["code", "name"]):
        if (repeated := table[column].duplicated()).any():
            raise ValueError(
                f"Several regions have the {column} '{table[column][repeated].iloc[0]}'. Give each its own."
            )
    return table[[column for column in _HEADERS if column in table]]


def assign_networks(
    positions: ArrayLike, image: Any = None, *, names: Sequence[str] = YEO7, radius: float = 8.0
) -> np.ndarray:
    """Name each region's network by a vote among the labelled voxels around its centre.

    Parameters
    ----------
    positions : array-like of shape (n_regions, 3)
        Region centres in MNI millimetres.
    image : path or Nifti1Image, optional
        Networks numbered from 1. By default Yeo's seven, which nilearn downloads once.
    names : sequence of str
        The names of networks 1, 2 and so on.
    radius : float
        In millimetres. A region with no labelled voxel this near is ``"Other"``.

    Returns
    -------
    networks : ndarray of shape (n_regions,)

    See Also
    --------
    read_regions : Positions from a table or an atlas.

    References
    ----------
    Yeo et al. (2011). The organization of the human cerebral cortex estimated by intrinsic functional connectivity.
    Journal of Neurophysiology 106, 1125-1165.
    """
    with needs_extra("images"):
        from nibabel.affines import apply_affine
        from nilearn import datasets
        from nilearn.image import check_niimg_3d, get_data
    image = check_niimg_3d(
        datasets.fetch_atlas_yeo_2011(n_networks=7, thickness="thick").maps if image is None else image
    )
    volume = np.rint(np.nan_to_num(get_data(image))).astype(int)
    if volume.max() > len(names):
        raise ValueError(f"The image numbers networks up to {volume.max()}, but {len(names)} are named. Pass names.")
    voters = KDTree(apply_affine(image.affine, np.argwhere(volume > 0))).query_ball_point(positions, radius)
    votes = volume[volume > 0]
    return np.array([OTHER, *names], dtype=object)[[np.bincount(votes[near], minlength=1).argmax() for near in voters]]


def check_networks(networks: ArrayLike, n_regions: int) -> pd.Categorical:
    """Return a network a region, in a categorical's own order or else sorted, with missing ones last as "Other"."""
    if len(values := pd.Categorical(networks)) != n_regions:
        raise ValueError(f"Got {len(values)} networks for {n_regions} regions. Give one a region, in column order.")
    order = [name for name in values.categories if name != OTHER]
    return values.set_categories([*order, OTHER]).fillna(OTHER).remove_unused_categories()


def carried(records: Sequence[Record] | None, field: str) -> Any:
    """Return the region names, positions or networks of the first scan that has them, or None."""
    return next((value for record in records or () if (value := getattr(record, field)) is not None), None)


def describe_regions(
    records: Sequence[Record], n_regions: int, names: Any = None, networks: ArrayLike | None = None
) -> pd.DataFrame:
    """Return a row a region, with its ``name`` or index and any ``network``: as given, or else as the scans have it."""
    names = carried(records, "region_names") if names is None else names
    networks = carried(records, "networks") if networks is None else networks
    if names is not None and len(names) != n_regions:
        raise ValueError(f"Got {len(names)} region names for {n_regions} regions.")
    table = pd.DataFrame({"name": np.arange(n_regions) if names is None else list(names)})
    return table if networks is None else table.assign(network=check_networks(networks, n_regions))


def _read_table(source: Any) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        separator = "\t" if Path(source).suffix.lower() == ".tsv" else ","
        source = pd.read_csv(source, sep=separator, keep_default_na=False, na_values=["", "n/a"])
    given = {str(header).strip().lower().replace(" ", "_"): values for header, values in source.items()}
    table = pd.DataFrame(index=source.index)
    for column, headers in _HEADERS.items():
        for header in filter(given.__contains__, headers):
            if header != "label" or pd.api.types.is_numeric_dtype(given[header]) == (column == "code"):
                table[column] = given[header]
                break
    if table.columns.empty or len(table.columns.intersection(AXES)) not in (0, 3):
        raise ValueError(f"A table of regions needs name, code, network, or all of x, y and z; got {list(source)}.")
    if "name" in table:
        table = table[table["name"].astype(str).str.lower() != "background"]
    table = table.reset_index(drop=True)
    for column, values in table.items():
        if column == "network":
            table[column] = as_categories(values).fillna(OTHER).replace(["none", "None"], OTHER)
            continue
        checked = values if column == "name" else pd.to_numeric(values, errors="coerce")
        if checked.isna().any():
            row = checked.isna().argmax()
            raise ValueError(f"Row {row + 1} of the regions has '{values[row]}' as its {column}. Fill it in.")
        table[column] = checked.astype({"name": str, "code": int}.get(column, float))
    return table


def _read_image(source: Any) -> pd.DataFrame:
    from skconn.patches.grey_matter import apply_affine, load_atlas

    atlas, codes = load_atlas(source, None)
    centres = ndimage.center_of_mass(atlas.values > 0, atlas.values, range(1, len(codes)))
    return pd.DataFrame(apply_affine(atlas.affine, centres), columns=AXES).assign(code=codes[1:].astype(int))


def _join_names(table: pd.DataFrame, names: Any) -> pd.DataFrame:
    names = _read_table(pd.DataFrame(names.items(), columns=["code", "name"]) if isinstance(names, Mapping) else names)
    if unnamed := sorted(set(table["code"]) - set(names.get("code", ()))):
        raise ValueError(f"The table of names has no code or index {unnamed[0]}, which the image has. Add its row.")
    return table.merge(names.drop(columns=AXES, errors="ignore"), on="code")


def _find_rows(table: pd.DataFrame, scan: Scan, title: str) -> np.ndarray:
    headers, n_regions = list(scan.region_names or ()), scan.shape[1]
    codes, known = [region_code(header) for header in headers], list(table.get("code", ()))
    if _merely_count(codes) and n_regions != len(table):
        raise ValueError(f"{title} has {n_regions} regions, and the table {len(table)}. Give a row for each column.")
    for wanted, offered in [(headers, table["name"]), (codes, known)]:
        if wanted and (rows := pd.Index(offered).get_indexer(wanted)).min() >= 0:
            return rows
    ascend = None not in codes and codes == sorted(set(codes), key=lambda code: code or 0)
    if n_regions == len(table) and (_merely_count(codes) or (ascend and _merely_count(known))):
        return np.arange(n_regions)
    absent = (
        name for name, code in zip(headers, codes, strict=True) if code not in known and name not in set(table["name"])
    )
    raise ValueError(
        f"{title} has the region {next(absent, headers[0])!r}, which the table lacks. Use the scans' atlas."
    )


def _merely_count(codes: list) -> bool:
    return codes in (list(range(len(codes))), list(range(1, len(codes) + 1)))
