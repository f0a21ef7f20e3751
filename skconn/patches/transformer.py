"""The transformer from 4-D images to scans."""

import zlib
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import parallel_map
from skconn._utils.params import POSITIVE_COUNT, HasMethods, Interval, shared
from skconn.data.scans import MAX_REGIONS, Scan
from skconn.patches.grey_matter import GreyMatter, Volume, load_atlas, load_mask
from skconn.patches.images import Image, ImageLike, open_runs

_OPTIONAL_IMAGE = [str, PathLike, HasMethods(["get_fdata"]), None]


class RandomPatches(TransformerMixin, BaseEstimator):
    """Turn 4-D images into scans whose regions are random cubes of grey matter.

    Each region's signal is the mean over the grey matter in its cube, and its position is the cube's centre.
    `fit` reads first frames alone, and `transform` holds one image in memory for each job. Needs the ``images`` extra.

    Parameters
    ----------
    n_patches : int
        The number of regions. Patches may overlap.
    patch_size : int
        A cube's side, an odd number of voxels of the first image in `fit`. On other grids the cubes keep their
        place and their size in millimetres.
    shared : bool
        Whether all scans have the same patches, as classification needs. With False, each image gets its own, for
        pretraining. They depend on the seed and on that image alone.
    mask : image or path, optional
        Grey matter, where above 0.5. By default nilearn's MNI152 grey-matter template.
    atlas : image or path, optional
        A 3-D label image. The region that holds most of each patch's grey matter is named in
        ``scan.covariates["atlas_regions"]``, with ``""`` for a patch that touches none.
    atlas_names : mapping, optional
        Each label's name. By default, the label as text.
    n_jobs : int, optional
        Images read at once.
    random_state : int, RandomState or None
        The seed of the patches.
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    positions_ : ndarray of shape (n_patches, 3) or None
        The shared patches' centres, in millimetres.
    affine_ : ndarray of shape (4, 4)
        The grid whose voxels `patch_size` counts.
    seed_ : int
        The seed that was drawn from `random_state`.

    Examples
    --------
    >>> import nibabel
    >>> import numpy as np
    >>> affine = nibabel.affines.from_matvec(6 * np.eye(3), [-90, -126, -72])
    >>> image = nibabel.Nifti1Image(np.random.default_rng(0).random((31, 37, 31, 20)), affine)
    >>> (scan,) = RandomPatches(patch_size=5, random_state=0).fit_transform([image])
    >>> scan.shape, scan.positions.shape
    ((20, 256), (256, 3))
    """

    _parameter_constraints: dict = {
        "n_patches": [Interval(Integral, 2, MAX_REGIONS, closed="both")],
        "patch_size": POSITIVE_COUNT,
        "shared": ["boolean"],
        "mask": _OPTIONAL_IMAGE,
        "atlas": _OPTIONAL_IMAGE,
        "atlas_names": [Mapping, None],
        **shared("n_jobs", "random_state", "verbose"),
    }

    def __init__(
        self,
        n_patches: int = 256,
        patch_size: int = 9,
        *,
        shared: bool = True,
        mask: ImageLike | None = None,
        atlas: ImageLike | None = None,
        atlas_names: Mapping | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_patches = n_patches
        self.patch_size = patch_size
        self.shared = shared
        self.mask = mask
        self.atlas = atlas
        self.atlas_names = atlas_names
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Sequence[ImageLike], y: Any = None) -> Self:
        """Check the images' space, and draw the shared patches where the images have signal.

        Parameters
        ----------
        X : list of 4-D NIfTI images or paths
        y : ignored
        """
        self._validate_params()
        if self.patch_size % 2 == 0:
            raise ValueError(f"patch_size must be odd, so that a voxel is the centre; got {self.patch_size}.")
        if self.atlas is None and self.atlas_names is not None:
            raise ValueError("atlas_names was given without atlas. Pass the label image too.")
        runs, mask = open_runs(X), load_mask(self.mask)
        for run in runs:
            mask.check_space(run)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        grey = GreyMatter(runs[0], mask, None, runs[0].affine)
        frames = (run.read_first_frame()[grey.voxels] for run in runs if run.grid == runs[0].grid)
        self.positions_ = (
            grey.draw_centres(self.n_patches, frames, np.random.default_rng(seed)) if self.shared else None
        )
        self.seed_, self.affine_ = seed, runs[0].affine.copy()
        return self

    def transform(self, X: Sequence[ImageLike]) -> list[Scan]:
        """Return a scan for each image, with positions, the header's TR, and the subject in a BIDS file name."""
        check_is_fitted(self)
        runs = open_runs(X)
        atlas, names = (None, None) if self.atlas is None else load_atlas(self.atlas, self.atlas_names)
        tasks = list(zip(runs, self._find_grey_matter(runs, atlas), strict=True))
        scans = parallel_map(
            lambda task: self._extract(*task, names),
            tasks,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            description="Images",
        )
        return list(scans)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that a pipeline can be set to pandas output. Scans stay scans."""
        return self

    def _find_grey_matter(self, runs: list[Image], atlas: Volume | None) -> list[GreyMatter]:
        mask = load_mask(self.mask)
        found: dict[tuple, GreyMatter] = {}
        for run in runs:
            if run.grid not in found:
                found[run.grid] = GreyMatter(run, mask, atlas, self.affine_)
        return [found[run.grid] for run in runs]

    def _extract(self, run: Image, grey: GreyMatter, atlas_names: np.ndarray | None) -> Scan:
        voxels = run.read()[grey.voxels]
        centres = self.positions_
        if centres is None:
            fingerprint = zlib.crc32(voxels[::64].astype(np.float32).tobytes())
            rng = np.random.default_rng([self.seed_, fingerprint])
            centres = grey.draw_centres(self.n_patches, [voxels[:, 0]], rng)
        members = grey.members(centres, self.patch_size)
        covariates = {} if atlas_names is None else {"atlas_regions": tuple(atlas_names[grey.largest_overlap(members)])}
        return Scan(_patch_means(members, voxels), None, centres.copy(), run.tr, run.subject, covariates)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _patch_means(members: sparse.csr_array, voxels: np.ndarray) -> np.ndarray:
    """Average voxels by patch. A frame that is all NaN stays censored, and a voxel with other gaps is left out."""
    sums = members @ voxels
    if not np.isfinite(sums).all():
        finite = np.isfinite(voxels)
        censored = ~(finite & (voxels != 0)).any(axis=0) & ~finite.all(axis=0)
        members = members * finite[:, ~censored].all(axis=1)
        sums = members @ np.where(finite, voxels, 0)
        sums[:, censored] = np.nan
    counts = members.sum(axis=1)
    return sums.T / np.where(counts, counts, np.nan)
