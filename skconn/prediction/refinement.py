"""Refinement of scans' SVAR weights by gradient through a frozen classifier (TBDS, Eq. 14-16)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn.functional import cross_entropy

from skconn._utils.parallel import thread_map
from skconn.data.subjects import Fold
from skconn.nn.graph_classifier import GraphClassifier
from skconn.nn.runtime import one_torch_thread, to_tensor
from skconn.nn.task_loss import confidence, contrastive_loss
from skconn.numerics.svar.families import Families
from skconn.numerics.svar.objective import family_objective, family_residual_variances
from skconn.prediction.solved import SolvedScans, edge_channels, pad_stack

_N_STEPS = 3
_BATCH_SIZE = 8


class Terms(NamedTuple):
    """The weight of the task loss, and which of its parts are on."""

    mu: float
    cross_entropy: bool
    contrastive: bool
    confidence_weighting: bool


class Guide(NamedTuple):
    """A frozen classifier, with the class prototypes of each of its networks."""

    model: GraphClassifier
    prototypes: Tensor
    terms: Terms
    n_jobs: int | None
    verbose: int

    def loss(self, logits: Tensor, embeddings: list[Tensor], targets: Tensor) -> Tensor:
        """Return each scan's task loss."""
        loss = self.terms.cross_entropy * cross_entropy(logits, targets, reduction="none")
        for embedding, prototypes in zip(embeddings, self.prototypes, strict=True):
            loss = loss + self.terms.contrastive / len(embeddings) * contrastive_loss(embedding, prototypes, targets)
        return self.terms.mu * loss

    def pseudo_labels(self, logits: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the predicted classes, and the weight that each deserves."""
        return logits.argmax(dim=-1), confidence(logits) if self.terms.confidence_weighting else 1.0


def refine(solved: SolvedScans, scans: np.ndarray, guide: Guide, labels: np.ndarray | None = None) -> list[Families]:
    """Trade some scans' likelihood against the guide's loss for their `labels`, or else for its own predictions.

    Weights move inside each scan's structure, so its graph stays acyclic. The likelihood is that of all frames:
    at ``mu=1`` the class counts as one more observation.
    """

    def refine_batch(batch: slice) -> list[Families]:
        return _descend(solved, scans[batch], guide, None if labels is None else labels[batch])

    batches = list(gen_batches(len(scans), _BATCH_SIZE))
    results = thread_map(refine_batch, batches, n_jobs=guide.n_jobs, verbose=guide.verbose, description="Refining")
    return [family for batch in results for family in batch]


def refine_held_out(
    solved: SolvedScans, folds: Sequence[Fold], guide: Guide, fold_models: Sequence[GraphClassifier]
) -> list[Families]:
    """Refine each training scan as a new one would be, by the classifier that was trained without its fold."""
    refined: dict[int, Families] = {}
    for index, fold in enumerate(folds):
        unaware = guide._replace(model=fold_models[index], prototypes=guide.prototypes[index : index + 1])
        refined.update(zip(fold.test, refine(solved, fold.test, unaware), strict=True))
    return [refined[scan] for scan in range(len(refined))]


def _descend(solved: SolvedScans, scans: np.ndarray, guide: Guide, labels: np.ndarray | None) -> list[Families]:
    device = solved.nodes.values.device
    families = [solved.families[scan] for scan in scans]
    parents = torch.as_tensor(pad_stack([family.parents for family in families], -1), device=device).long()
    start = torch.as_tensor(pad_stack([family.weights for family in families], 0)).to(guide.model.coef)
    n_frames = to_tensor(np.array([family.n_frames for family in families]), device)
    moments = [solved.connectivity._family_moments(solved.scans[scan], solved.families[scan]) for scan in scans]
    moment_stack = torch.as_tensor(pad_stack(moments, 0)).to(start)

    with one_torch_thread(), torch.enable_grad():
        nodes = solved.nodes.expand(solved.nodes.values[scans])
        step_sizes = _step_sizes(start, moment_stack) / n_frames[:, None, None]
        change = torch.zeros_like(start, requires_grad=True)
        targets: Tensor | None = None if labels is None else torch.as_tensor(labels, device=device)
        trust: Tensor | float = 1.0
        for _ in range(_N_STEPS):
            edges = solved.nodes.expand(edge_channels(start + change, parents))
            logits, embeddings = guide.model.logits_and_embeddings(*edges.unbind(1), nodes)
            if targets is None:
                targets, trust = guide.pseudo_labels(logits.detach())
            misfit = n_frames * family_objective(start + change, moment_stack)
            (gradient,) = torch.autograd.grad((misfit + trust * guide.loss(logits, embeddings, targets)).sum(), change)
            change = (change - step_sizes * gradient).detach().requires_grad_()

    changes = change.detach().cpu().numpy()
    return [
        family._replace(weights=family.weights + delta[:, : family.weights.shape[1]])
        for family, delta in zip(families, changes, strict=True)
    ]


def _step_sizes(weights: Tensor, moments: Tensor) -> Tensor:
    """Invert a diagonal bound on the likelihood's curvature (Gershgorin's), so that no step overshoots on it.

    A weight of exactly zero is padding or belongs to a dead region, and stays.
    """
    curvature = moments[..., 1:, 1:].abs().sum(dim=-1) / family_residual_variances(weights, moments)[..., None]
    return torch.where(weights != 0, 1 / curvature, 0)
