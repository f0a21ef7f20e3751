"""Time RandomPatches against loading the same images: python benchmarks/patches.py"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from nilearn.datasets import load_mni152_brain_mask
from nilearn.image import resample_img

from skconn import RandomPatches

# The grid and length of ABIDE's preprocessed NYU scans.
SHAPE, N_FRAMES = (61, 73, 61), 176
AFFINE = nibabel.affines.from_matvec(np.diag([-3.0, 3, 3]), [90, -126, -72])
N_IMAGES = 4


def simulate() -> nibabel.Nifti1Image:
    brain = resample_img(load_mni152_brain_mask(), AFFINE, SHAPE, interpolation="nearest").get_fdata() > 0
    values = np.zeros((*SHAPE, N_FRAMES), np.float32, order="F")
    values[brain] = np.random.default_rng(0).normal(1000, 10, (brain.sum(), N_FRAMES))
    return nibabel.Nifti1Image(values, AFFINE)


def load(paths: list[Path]) -> None:
    for path in paths:
        nibabel.load(path).get_fdata()


def milliseconds_an_image(work: Callable[[list[Path]], object], path: Path) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        work([path] * N_IMAGES)
        times.append(time.process_time() - start)
    return 1000 * min(times) / N_IMAGES


def main() -> None:
    image = simulate()
    print("| File | Patches | `get_fdata` (CPU ms an image) | `fit_transform` | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".nii.gz", ".nii"):
            path = Path(folder) / f"run{suffix}"
            image.to_filename(path)
            time_of = partial(milliseconds_an_image, path=path)
            loading = time_of(load)
            for shared in (True, False):
                patching = time_of(RandomPatches(shared=shared, random_state=0).fit_transform)
                kind = "shared" if shared else "new for each image"
                print(f"| `{suffix}` | {kind} | {loading:.0f} | {patching:.0f} | {patching / loading:.2f} |")


if __name__ == "__main__":
    main()
