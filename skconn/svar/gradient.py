"""The paper's solver: gradient descent on dense weights with a soft penalty on cycles, batched over scans."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from skconn.nn.runtime import check_device, one_torch_thread
from skconn.svar.evidence import Evidence
from skconn.svar.objective import dense_objective
from skconn.svar.prices import Prices
from skconn.svar.search import Structure, select_in_order
from skconn.svar.selection import BARRED

G = dict(l1=1.5, lr=0.03, ramp=100, first=0.03, last=10.0, tol=1e-4, b1=0.9, b2=0.99, floor=0.04)
_MAX_STEPS = 1000
_CHECK_EVERY = 10
STEPS = []


def descend_structures(batch: Sequence[Evidence], penalty: float, device: str) -> list[Structure]:
    """Return the structure of each item of a batch."""
    covariances = np.stack([evidence.covariances.mean(axis=0, dtype=np.float64) for evidence in batch])
    noise = np.array([(len(evidence.covariances) * evidence.precision) ** -0.5 for evidence in batch])
    l1 = penalty * np.maximum(G["l1"] * noise, G["floor"])
    place = check_device(device)
    with one_torch_thread(), torch.enable_grad():
        weights, converged = minimize(
            torch.as_tensor(covariances, device=place), torch.as_tensor(l1, device=place), batch[0].n_regions
        )
    return [
        Structure(_prune(evidence, dense, penalty), done)
        for evidence, dense, done in zip(batch, weights.cpu().numpy(), converged.tolist(), strict=True)
    ]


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
        cycle_weight = G["first"] * (G["last"] / G["first"]) ** min(step / G["ramp"], 1)
        smooth = dense_objective(weights.requires_grad_(), covariances, None, cycle_weight)
        (gradient,) = torch.autograd.grad(smooth.sum(), weights)
        mean.lerp_(gradient, 1 - G["b1"])
        square.lerp_(gradient.square_(), 1 - G["b2"])
        rate = G["lr"] / (square / (1 - G["b2"] ** step)).sqrt_().add_(1e-2)
        moved = weights.detach().addcmul(rate, mean, value=-1 / (1 - G["b1"] ** step))
        threshold = rate.mul_(l1[:, None, None])
        weights = moved.sub_(moved.clamp(-threshold, threshold)).mul_(off_diagonal)

        if step >= G["ramp"] and step % _CHECK_EVERY == 0:
            value = dense_objective(weights, covariances, l1, cycle_weight)
            result[scans] = weights
            going = ~((value - previous).abs() < G["tol"] * n_regions)
            STEPS.extend([step] * int((~going).sum()))
            scans, weights, mean, square, covariances, l1, previous = (
                state[going] for state in (scans, weights, mean, square, covariances, l1, value)
            )
            if not len(scans):
                break
    converged[scans] = False
    return result, converged


def acyclic_part(dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep edges from the strongest down, unless they close a cycle. Return their mask, and an order that fits them."""
    kept, reaches = np.zeros(dag.shape, bool), np.eye(len(dag), dtype=bool)
    strongest_first = np.argsort(-np.abs(dag), axis=None, kind="stable")[: np.count_nonzero(dag)]
    for source, target in zip(*np.unravel_index(strongest_first, dag.shape), strict=True):
        if not reaches[target, source]:
            kept[source, target] = True
            reaches[reaches[:, source]] |= reaches[target]
    return kept, np.argsort(reaches.sum(axis=0), kind="stable")


def _prune(evidence: Evidence, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Return the parents among the non-zero weights that close no cycle, and that are worth their price."""
    support = weights != 0
    support[: evidence.n_regions], order = acyclic_part(np.nan_to_num(weights[: evidence.n_regions]))
    odds = Prices(evidence, penalty).odds
    odds[~support.T] = BARRED
    return select_in_order(evidence, order, odds)
