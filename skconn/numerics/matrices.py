"""Functions of symmetric positive definite matrices."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.linalg import lapack

# Below this size, an eigendecomposition is as quick as the series' many small calls.
_MIN_SERIES_SIZE = 40
# For a spectral radius of the Cayley transform, how many triples of terms keep the series' error under 3e-4.
_TRIPLES = {0.78: 2, 0.84: 2, 0.88: 3, 0.91: 3, 0.94: 4, 0.96: 4}
_POWER_STEPS = 6


def map_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """Apply a function to a symmetric matrix through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that whitens a covariance."""
    return map_eigenvalues(lambda values: values**-0.5, matrix)


def whitened_log(matrix: np.ndarray) -> np.ndarray:
    """Return the logarithm of a float32 matrix whose spectrum lies around 1, to about four digits.

    With the Cayley transform ``Y = (C - I)(C + I)^-1``, it is ``2 atanh(Y)``: one inverse and a few products.
    """
    size = len(matrix)
    if size < _MIN_SERIES_SIZE:
        return map_eigenvalues(np.log, matrix)
    shifted = matrix.copy()
    shifted.flat[:: size + 1] += 1
    root = lapack.strtri(lapack.spotrf(shifted.T, overwrite_a=True)[0], overwrite_c=True)[0]
    cayley = root @ root.T
    cayley *= -2
    cayley.flat[:: size + 1] += 1

    powers = np.empty((3, size, size), np.float32)  # Y², Y⁴ and Y⁶
    np.matmul(cayley, cayley.T, out=powers[0])
    np.matmul(powers[0], powers[0].T, out=powers[1])
    np.matmul(powers[1], powers[0], out=powers[2])
    radius = _largest_eigenvalue(powers[2]) ** (1 / 6) + 0.01
    bound = next((bound for bound in _TRIPLES if radius <= bound), None)
    if bound is None:
        return map_eigenvalues(np.log, matrix)

    # Horner's rule in Y⁶, over triples of terms (Paterson and Stockmeyer).
    coefficients = _atanh_series(bound)
    triples = (coefficients[1:].reshape(-1, 3) @ powers.reshape(3, -1)).reshape(-1, size, size)
    series = triples[-1]
    for triple in triples[-2::-1]:
        series = series @ powers[2]
        series += triple
    series.flat[:: size + 1] += coefficients[0]
    return cayley @ series


@cache
def _atanh_series(bound: float) -> np.ndarray:
    """Return the coefficients of a polynomial in y² that is close to 2 atanh(y) / y up to `bound`."""
    series = Chebyshev.interpolate(lambda x: 2 * np.arctanh(x**0.5) / x**0.5, 3 * _TRIPLES[bound], [0, bound**2])
    return series.convert(kind=Polynomial).coef.astype(np.float32)


def _largest_eigenvalue(matrix: np.ndarray) -> float:
    vector = matrix[matrix.diagonal().argmax()]
    for _ in range(_POWER_STEPS):
        vector = matrix @ (vector / (np.sqrt(vector @ vector) + 1e-30))
    return float(np.sqrt(vector @ vector))
