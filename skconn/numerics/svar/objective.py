"""The objective of Yu et al. (Eq. 8-13) in torch.

Every function returns one value a scan, over any leading batch axes.
"""

import torch
from torch import Tensor


def residual_variances(weights: Tensor, covariance: Tensor) -> Tensor:
    """Return each region's residual variance, for `weights` (n_columns, n_regions) and a lagged `covariance`."""
    filters = torch.eye(*weights.shape[-2:], dtype=weights.dtype, device=weights.device) - weights
    # The covariance is symmetric, so both factors have the same gradient, and one product serves the backward pass too.
    fixed = filters.detach()
    return ((2 * filters - fixed) * (covariance @ fixed)).sum(-2)


def gaussian_loss(variances: Tensor) -> Tensor:
    """Return the negative log-likelihood of a frame under an acyclic graph, less constants: Eq. 11, negated."""
    return 0.5 * variances.log().sum(-1)


def cyclicity(dag: Tensor) -> Tensor:
    """Return ``tr(exp(A * A)) - n_regions`` (Eq. 13), which is zero only without cycles."""
    squares = dag * dag
    exponential = torch.linalg.matrix_exp(squares.detach())
    # This zero carries the gradient, exp(A * A).T, for which autograd would take an exponential of twice the size.
    zero = (exponential.mT * (squares - squares.detach())).sum((-2, -1))
    return exponential.diagonal(dim1=-2, dim2=-1).sum(-1) - dag.shape[-1] + zero


def dense_objective(weights: Tensor, covariance: Tensor, l1: Tensor | None, cycle_weight: float) -> Tensor:
    """Return Eq. 8-13, for `weights` that stack the contemporaneous matrix on the lagged ones.

    With `l1` at None, only the smooth terms.
    """
    n_regions = weights.shape[-1]
    dag = weights[..., :n_regions, :]
    log_determinant = torch.linalg.slogdet(torch.eye(n_regions, dtype=dag.dtype, device=dag.device) - dag).logabsdet
    likelihood = gaussian_loss(residual_variances(weights, covariance)) - log_determinant
    smooth = likelihood + cycle_weight * cyclicity(dag)
    return smooth if l1 is None else smooth + l1 * weights.abs().sum((-2, -1))
