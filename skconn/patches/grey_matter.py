"""Where the grey matter and the atlas's regions lie on an image's grid."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from skconn._utils.extras import needs_extra
from skconn.patches.images import Image, ImageLike

with needs_extra("images"):
    from nibabel.affines import apply_affine, obliquity
    from nilearn.datasets import load_mni152_gm_template

GREY_THRESHOLD = 0.5
MAX_TILT_DEGREES = 0.5
MIN_COVERAGE = 0.8
# Moves a patch's faces off the voxel centres, where rounding would decide which side a voxel is on.
FACE_OFFSET = 1e-3


@dataclass(frozen=True, eq=False)
class Volume:
    """A mask or an atlas in memory. Zero is background."""

    values: np.ndarray
    affine: np.ndarray

    def on_grid(self, image: Image) -> np.ndarray:
        """Return the nearest value at each voxel of `image`, which must lie in the same space."""
        to_own_voxels = np.linalg.solve(self.affine, image.affine)
        return ndimage.affine_transform(
            self.values, to_own_voxels, output_shape=image.shape[:3], order=0, mode="grid-constant"
        )

    def check_space(self, image: Image) -> None:
        """Refuse an image whose grid shows that it was not registered to this mask. A slab or one slice passes."""
        to_own_voxels = np.linalg.solve(self.affine, image.affine)
        tilt = np.degrees(obliquity(to_own_voxels)).max()
        view_low, view_high = np.sort(apply_affine(to_own_voxels, [(0, 0, 0), image.shape[:3]] - np.array(0.5)), axis=0)
        low, high = self._bounds
        coverage = (np.minimum(high, view_high) - np.maximum(low, view_low)).clip(0) / (high - low)
        cut_off = coverage < MIN_COVERAGE
        if tilt > MAX_TILT_DEGREES:
            reason = f"its grid is tilted by {tilt:.1f} degrees"
        elif cut_off.sum() > 1 or not coverage.all() or (cut_off & (view_high - view_low >= high - low)).any():
            reason = "along the three axes it covers {:.0%}, {:.0%} and {:.0%} of the mask".format(*coverage)
        else:
            return
        raise ValueError(
            f"{image.name} is not in the mask's space: {reason}. "
            "Register it to MNI space, or pass a grey-matter mask on its own grid as mask=."
        )

    @cached_property
    def _bounds(self) -> np.ndarray:
        (box,) = ndimage.find_objects(self.values)
        return np.array([(side.start, side.stop) for side in box]).T - 0.5


def load_mask(source: ImageLike | None) -> Volume:
    """Threshold a binary or probabilistic grey-matter image, by default the MNI template."""
    if source is None:
        return _template_mask()
    image = Image(source, "The mask", n_dims=3)
    grey = image.read() > GREY_THRESHOLD
    if not grey.any():
        raise ValueError(f"{image.name} has no voxel above {GREY_THRESHOLD}. Pass a binary or probability image.")
    return Volume(grey.view(np.uint8), image.affine)


@cache
def _template_mask() -> Volume:
    return load_mask(load_mni152_gm_template())


def load_atlas(source: ImageLike, names: Mapping | None) -> tuple[Volume, np.ndarray]:
    """Return an atlas renumbered from 1, and the name of each number. The background's name is empty."""
    image = Image(source, "The atlas", n_dims=3)
    values = np.nan_to_num(image.read())
    codes = np.union1d(values, 0)
    if len(codes) < 2 or codes[0] < 0 or (codes % 1).any():
        raise ValueError(f"{image.name} must label its regions with positive whole numbers, and the rest with 0.")
    regions = [int(code) for code in codes[1:]]
    name_of = {code: code for code in regions} if names is None else {int(code): names[code] for code in names}
    if unnamed := [code for code in regions if code not in name_of]:
        raise ValueError(f"atlas_names has no name for the atlas's labels {unnamed[:5]}. Map every label to a name.")
    volume = Volume(np.searchsorted(codes, values), image.affine)
    return volume, np.array(["", *(str(name_of[code]) for code in regions)], dtype=object)


class GreyMatter:
    """The grey-matter voxels on the grid of `image`. Patches are cubes of the voxels that `patch_affine` describes."""

    def __init__(self, image: Image, mask: Volume, atlas: Volume | None, patch_affine: np.ndarray) -> None:
        mask.check_space(image)
        self._image_name = image.name
        self._to_patch_voxels = np.linalg.inv(patch_affine)
        # In NIfTI's order on disk, so that reading them walks forwards through memory.
        self.voxels = np.nonzero(mask.on_grid(image).T)[::-1]
        self._millimetres = apply_affine(image.affine, np.column_stack(self.voxels))
        self._regions = None if atlas is None else atlas.on_grid(image)[self.voxels]
        if not len(self._millimetres):
            raise ValueError(f"{image.name} holds none of the mask's grey matter. Are they in the same space?")
        if self._regions is not None and not self._regions.any():
            raise ValueError(f"The atlas labels none of the grey matter of {image.name}. Are they in the same space?")

    def draw_centres(self, n_patches: int, frames: Iterable[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Return the positions of distinct voxels, chosen uniformly among those with signal in half of `frames`.

        The template reaches beyond most brain masks, and a patch out there would be a dead region.
        """
        if n_patches > len(self._millimetres):
            raise ValueError(
                f"{self._image_name} has {len(self._millimetres)} grey-matter voxels, "
                f"too few for {n_patches} patches. Lower n_patches."
            )
        votes = np.zeros(len(self._millimetres), int)
        for frame in frames:
            votes += np.abs(frame) > 0
        order = rng.permutation(len(votes))
        covered_first = np.argsort(2 * votes[order] < votes.max(), kind="stable")
        return self._millimetres[order[covered_first[:n_patches]]]

    def members(self, centres: np.ndarray, patch_size: int) -> sparse.csr_array:
        """Return a 0/1 matrix of patches by grey-matter voxels."""
        points = apply_affine(self._to_patch_voxels, centres) - FACE_OFFSET
        pairs = KDTree(points).sparse_distance_matrix(self._tree, patch_size / 2, p=np.inf, output_type="ndarray")
        return sparse.csr_array((np.ones(len(pairs)), (pairs["i"], pairs["j"])), shape=(len(centres), self._tree.n))

    def largest_overlap(self, members: sparse.csr_array) -> np.ndarray:
        """Return the atlas region that holds most of each patch's grey matter, or 0 where none holds any."""
        assert self._regions is not None
        in_region = sparse.csr_array((self._regions > 0, (np.arange(self._tree.n), self._regions)))
        return (members @ in_region).toarray().argmax(axis=1)

    @cached_property
    def _tree(self) -> KDTree:
        points = apply_affine(self._to_patch_voxels, self._millimetres)
        return KDTree(points, leafsize=64, compact_nodes=False, balanced_tree=False)
