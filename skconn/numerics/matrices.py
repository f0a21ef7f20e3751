"""Functions of symmetric positive definite matrices."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.linalg import lapack

from skconn.numerics.devices import diagonal, like, namespace

# Below this size, an eigendecomposition is as quick as the series' many small calls.
_MIN_SERIES_SIZE = 40
# For a spectral radius of the Cayley transform, how many triples of terms keep the series' error under 3e-4.
_TRIPLES = {0.78: 2, 0.84: 2, 0.88: 3, 0.91: 3, 0.94: 4, 0.96: 4}
_POWER_STEPS = 8


def map_eigenvalues(function: Callable[[Any], Any], matrices: Any) -> Any:
    """Apply a function to symmetric matrices through their eigenvalues."""
    values, vectors = namespace(matrices).linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a covariance, in a third of the time if it is positive definite."""
    root, failed = lapack.dpotrf(matrix)
    if failed:
        return np.linalg.inv(matrix)
    upper = lapack.dpotri(root, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that whitens a covariance."""
    return map_eigenvalues(lambda values: values**-0.5, matrix)


def whitened_log(matrices: Any) -> Any:
    """Return the logarithm of a float32 matrix whose spectrum lies around 1, or of a tensor of them, to four digits.

    With the Cayley transform ``Y = (C - I)(C + I)^-1``, it is ``2 atanh(Y)``: one inverse and a few products.
    """
    xp = namespace(matrices)
    if matrices.shape[-1] < _MIN_SERIES_SIZE:
        return map_eigenvalues(xp.log, matrices)
    cayley = _shifted_inverse(matrices)
    cayley *= -2
    diagonal(cayley)[...] += 1

    powers = xp.empty((3, *cayley.shape), dtype=cayley.dtype, device=cayley.device)  # Y², Y⁴ and Y⁶
    xp.matmul(cayley, cayley.mT, out=powers[0])
    xp.matmul(powers[0], powers[0].mT, out=powers[1])
    xp.matmul(powers[1], powers[0], out=powers[2])
    radii = _largest_eigenvalues(powers[2]) ** (1 / 6) + 0.01
    # A batch takes the longest series, so that a scan's result does not depend on the others.
    bound = next((bound for bound in _TRIPLES if xp is np and radii <= bound), max(_TRIPLES))

    # Horner's rule in Y⁶, over triples of terms (Paterson and Stockmeyer).
    coefficients = like(_atanh_series(bound), cayley)
    triples = (coefficients[1:].reshape(-1, 3) @ powers.reshape(3, -1)).reshape(-1, *cayley.shape)
    series = triples[-1]
    for index in range(len(triples) - 2, -1, -1):
        series = series @ powers[2]
        series += triples[index]
    diagonal(series)[...] += coefficients[0]
    logarithms = cayley @ series
    if (too_wide := radii > bound).any():
        logarithms[too_wide] = map_eigenvalues(xp.log, matrices[too_wide])
    return logarithms


def _shifted_inverse(matrices: Any) -> Any:
    """Return the inverse of C + I."""
    shifted, xp = matrices + 0, namespace(matrices)
    diagonal(shifted)[...] += 1
    if xp is not np:
        return xp.cholesky_inverse(xp.linalg.cholesky(shifted)).contiguous()
    root = lapack.strtri(lapack.spotrf(shifted.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return root @ root.T


@cache
def _atanh_series(bound: float) -> np.ndarray:
    """Return the coefficients of a polynomial in y² that is close to 2 atanh(y) / y up to `bound`."""
    series = Chebyshev.interpolate(lambda x: 2 * np.arctanh(x**0.5) / x**0.5, 3 * _TRIPLES[bound], [0, bound**2])
    return series.convert(kind=Polynomial).coef.astype(np.float32)


def _largest_eigenvalues(matrices: Any) -> Any:
    """Eigenvalues here lie below 1, so a few steps of the power method need no rescaling in between."""
    vectors = matrices @ like(np.sin(np.arange(1.0, matrices.shape[-1] + 1) ** 2)[:, np.newaxis], matrices)
    for _ in range(_POWER_STEPS):
        before, vectors = vectors, matrices @ vectors
    return ((vectors.mT @ vectors) / (before.mT @ before + 1e-30))[..., 0, 0] ** 0.5
