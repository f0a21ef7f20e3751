"""The paper's solver: gradient descent on dense weights with a soft penalty on cycles, batched over scans."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from skconn.nn.runtime import check_device, one_torch_thread
from skconn.numerics.svar.ordering import acyclic_part
from skconn.numerics.svar.pools import Pools
from skconn.numerics.svar.prices import Prices
from skconn.numerics.svar.search import Structure, select
from skconn.numerics.svar.selection import BARRED

# The L1 weight, in standard errors of a correlation, and at least.
_L1_ERRORS = 2.0
_MIN_L1 = 0.04
# A band-passed scan's past predicts it almost exactly, which leaves valleys too narrow for Adam to settle in.
_RIDGE = 0.02
_FIRST_CYCLE_WEIGHT, _LAST_CYCLE_WEIGHT = 0.03, 10.0
_LEARNING_RATE = 0.03
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99
_RAMP_STEPS = 100
_MAX_STEPS = 1000
_CHECK_EVERY = 10
_TOLERANCE = 1e-4  # of the objective's change between checks, for each region


def descend_structures(batch: Sequence[Pools], penalty: float, device: str) -> list[Structure]:
    """Return the structure of each item of a batch. A cohort's pools are averaged.

    The descent runs in float64, so that the rounding of a batch does not grow into a different graph.
    """
    covariances = np.stack([pools.covariances.mean(axis=0, dtype=np.float64) for pools in batch])
    covariances += _RIDGE * np.eye(covariances.shape[-1])
    noise = np.array([(len(pools.covariances) * pools.n_effective) ** -0.5 for pools in batch])
    l1 = penalty * np.maximum(_L1_ERRORS * noise, _MIN_L1)
    place = check_device(device)
    with one_torch_thread(), torch.enable_grad():
        weights, converged = minimize(
            torch.as_tensor(covariances, device=place), torch.as_tensor(l1, device=place), batch[0].n_regions
        )
    return [
        Structure(_prune(pools, dense, penalty), done)
        for pools, dense, done in zip(batch, weights.cpu().numpy(), converged.tolist(), strict=True)
    ]


def residual_variances(weights: Tensor, covariance: Tensor) -> Tensor:
    """Return each region's residual variance, for `weights` (n_columns, n_regions) and a lagged `covariance`."""
    filters = torch.eye(*weights.shape[-2:], dtype=weights.dtype, device=weights.device) - weights
    # The covariance is symmetric, so both factors have the same gradient, and one product serves the backward pass too.
    fixed = filters.detach()
    return ((2 * filters - fixed) * (covariance @ fixed)).sum(-2)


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
    likelihood = 0.5 * residual_variances(weights, covariance).log().sum(-1) - log_determinant
    smooth = likelihood + cycle_weight * cyclicity(dag)
    return smooth if l1 is None else smooth + l1 * weights.abs().sum((-2, -1))


def minimize(covariances: Tensor, l1: Tensor, n_regions: int) -> tuple[Tensor, Tensor]:
    """Minimise `dense_objective` for each scan; return the weights, and whether the objective had stopped falling.

    Adam takes the smooth terms, and soft thresholding the L1 term, which gives exact zeros. The weight of cycles rises
    from near zero, so that the likelihood chooses directions first. Each scan leaves the batch when it has converged.
    """
    n_scans, n_columns = covariances.shape[:2]
    result = covariances.new_zeros(n_scans, n_columns, n_regions)
    converged = torch.ones(n_scans, dtype=torch.bool, device=result.device)
    off_diagonal = 1 - torch.eye(n_columns, n_regions, dtype=result.dtype, device=result.device)
    scans = torch.arange(n_scans, device=result.device)
    weights, mean, square = result.clone(), result.clone(), result.clone()
    previous = torch.full_like(l1, torch.inf)
    for step in range(1, _MAX_STEPS + 1):
        cycle_weight = _FIRST_CYCLE_WEIGHT * (_LAST_CYCLE_WEIGHT / _FIRST_CYCLE_WEIGHT) ** min(step / _RAMP_STEPS, 1)
        smooth = dense_objective(weights.requires_grad_(), covariances, None, cycle_weight)
        (gradient,) = torch.autograd.grad(smooth.sum(), weights)
        weights = _proximal_adam(weights.detach(), gradient, mean, square, l1, step).mul_(off_diagonal)
        if step >= _RAMP_STEPS and step % _CHECK_EVERY == 0:
            value = dense_objective(weights, covariances, l1, cycle_weight)
            result[scans] = weights
            going = ~((value - previous).abs() < _TOLERANCE * n_regions)
            scans, weights, mean, square, covariances, l1, previous = (
                state[going] for state in (scans, weights, mean, square, covariances, l1, value)
            )
            if not len(scans):
                break
    converged[scans] = False
    return result, converged


def _proximal_adam(weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, l1: Tensor, step: int) -> Tensor:
    """Update the running moments in place, and return the next weights."""
    mean.lerp_(gradient, 1 - _MEAN_DECAY)
    square.lerp_(gradient.square(), 1 - _SQUARE_DECAY)
    scale = (square / (1 - _SQUARE_DECAY**step)).sqrt_().add_(1e-2)
    rate = _LEARNING_RATE * min(_RAMP_STEPS / step, 1) ** 2 / scale
    moved = weights.addcmul(rate, mean, value=-1 / (1 - _MEAN_DECAY**step))
    threshold = rate * l1[:, None, None]
    return moved - moved.clamp(-threshold, threshold)


def _prune(pools: Pools, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Return the parents among the non-zero weights that close no cycle, and that are worth their price."""
    support = weights != 0
    support[: pools.n_regions], order = acyclic_part(np.nan_to_num(weights[: pools.n_regions]))
    odds = Prices(pools, penalty).odds
    odds[~support.T] = BARRED
    return select(pools, order, odds).parents
