"""Reading NIfTI images, with errors that name the image and the mend."""

import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from skconn._utils.extras import needs_extra

with needs_extra("images"):
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError, SpatialImage

ImageLike = str | os.PathLike | SpatialImage

MAX_VALUES = 2**32
SECONDS_PER_UNIT = {"msec": 1e-3, "usec": 1e-6}


class Image:
    """An image whose header has been checked, and whose voxels stay on disk until `read`."""

    def __init__(self, source: ImageLike, role: str, n_dims: int) -> None:
        if not isinstance(source, ImageLike):
            raise TypeError(f"{role} must be a NIfTI image or its path; got {type(source).__name__}.")
        self._path = source.get_filename() if isinstance(source, SpatialImage) else os.fspath(source)
        self.name = f"{role} ({self._path})" if self._path else role
        with self._reporting_damage():
            image: Any = source if isinstance(source, SpatialImage) else nibabel.load(source)
        if not isinstance(image, nibabel.Nifti1Pair):
            raise ValueError(f"{self.name} is a {type(image).__name__}, not a NIfTI volume. Convert it to NIfTI.")
        if image.affine is None or not abs(np.linalg.det(image.affine)) > 0:
            raise ValueError(f"{self.name} has no usable affine, so its voxels have no position. Set one.")
        if math.prod(image.shape) > MAX_VALUES:
            raise ValueError(f"{self.name} has shape {image.shape}: over {MAX_VALUES:,} values. Downsample it.")
        if len(image.shape) < n_dims or math.prod(image.shape[n_dims:]) > 1 or (n_dims == 4 and image.shape[3] < 2):
            wanted = "a 4-D image with time last, such as a whole run" if n_dims == 4 else "a 3-D image"
            raise ValueError(f"{self.name} has shape {image.shape}. Pass {wanted}.")
        self._image = image
        self.shape: tuple[int, ...] = image.shape[:n_dims]
        self.affine: np.ndarray = image.affine

    def read(self) -> np.ndarray:
        """Return the voxels, leaving no copy in the image's cache."""
        with self._reporting_damage():
            return np.asarray(self._image.dataobj).reshape(self.shape)

    def read_first_frame(self) -> np.ndarray:
        """Return the first volume, without reading the rest of the file."""
        with self._reporting_damage():
            return np.asarray(self._image.dataobj[:, :, :, 0]).reshape(self.shape[:3])

    @property
    def grid(self) -> tuple:
        """A key that is equal for images whose voxels coincide."""
        return self.shape[:3], self.affine.tobytes()

    @property
    def tr(self) -> float | None:
        """Seconds between frames. A step of 1 without a unit is what nibabel writes when it is not told."""
        step, unit = self._image.header.get_zooms()[3], self._image.header.get_xyzt_units()[1]
        if not 0 < step < np.inf or (step, unit) == (1, "unknown"):
            return None
        return round(float(step) * SECONDS_PER_UNIT.get(unit, 1), 6)

    @property
    def subject(self) -> str | None:
        """The subject in a BIDS file name."""
        match = re.match(r"sub-[^_.]+", Path(self._path or "").name)
        return match[0] if match else None

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, PermissionError:
            raise
        except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
            raise ValueError(f"{self.name} is truncated, damaged or not NIfTI. Copy it again. ({error})") from error


def open_runs(X: Sequence[ImageLike]) -> list[Image]:
    """Check the headers of a cohort of 4-D images."""
    if isinstance(X, ImageLike):
        raise TypeError("X must be a list of 4-D images or paths. For one image, pass [X].")
    runs = [Image(source, f"Image {index}", n_dims=4) for index, source in enumerate(X)]
    if not runs:
        raise ValueError("X holds no images; at least one is needed.")
    return runs
