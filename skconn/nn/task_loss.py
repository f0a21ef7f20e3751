"""The losses through which a frozen classifier shapes graphs (TBDS, Eq. 14-16). Each gives one value a scan."""

import math

import torch
from torch import Tensor

# In root-mean-square units of a batch-normalised embedding, where a typical scan lies 1 from a prototype.
MARGIN = 2.0


def confidence(logits: Tensor) -> Tensor:
    """Return 1 for a certain prediction, falling to 0 for a uniform one."""
    return 1 - torch.special.entr(logits.softmax(dim=-1)).sum(dim=-1) / math.log(logits.shape[-1])


def contrastive_loss(embeddings: Tensor, prototypes: Tensor, targets: Tensor) -> Tensor:
    """Pull each embedding toward its class's prototype, and push it a margin away from the others'."""
    distances = torch.linalg.vector_norm(embeddings[:, None] - prototypes, dim=-1) / embeddings.shape[-1] ** 0.5
    own = torch.nn.functional.one_hot(targets, len(prototypes)).bool()
    pull = distances.square()
    push = (MARGIN - distances).relu().square() / (len(prototypes) - 1)
    return torch.where(own, pull, push).sum(dim=-1)
