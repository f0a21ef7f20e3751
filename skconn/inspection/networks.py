"""Which network each region belongs to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from skconn._utils.extras import needs_extra

OTHER = "Other"
YEO7 = ("Visual", "Somatomotor", "Dorsal attention", "Ventral attention", "Limbic", "Frontoparietal", "Default")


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
