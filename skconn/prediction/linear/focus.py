"""A linear path whose penalties the labels have shaped, for effects that lie on a few edges."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.nn.stack import GraphStack
from skconn.prediction.linear.ridge import LOGIT_SCALE, LinearPath

_MAX_EDGES = 128
_EXPECTED_EDGES = 2
_MAX_LOG_ODDS = 4


def fit_focused(graphs: GraphStack, labels: Targets, folds: Sequence[Fold], guide: LinearPath) -> LinearPath:
    """Refit with each edge's penalty inverse to the odds that it matters, as the `guide` tells it.

    A fold's model takes its penalties from the guide's model without that fold, so held-out scores stay so.
    """
    mean = graphs.mean().flatten()
    spread = torch.stack([channel.expand(channel.values.std(dim=0) * channel.varies) for channel in graphs.channels])
    targets = torch.as_tensor(LOGIT_SCALE * labels.values, dtype=torch.float32, device=mean.device)
    weights = torch.as_tensor(labels.subject_weights, dtype=torch.float32, device=mean.device)

    coefs, intercepts = torch.zeros_like(guide.coefs), torch.zeros_like(guide.intercepts)
    held_out = np.zeros_like(guide.held_out)
    for model, fold in enumerate([*folds, Fold(np.arange(len(graphs)), np.arange(0))]):
        log_odds, edges = _log_odds(guide.coefs[model], spread).topk(min(_MAX_EDGES, int(spread.count_nonzero())))
        # This penalty shrinks a lone edge's coefficient by the probability that it is zero.
        scale = (log_odds.clamp(max=_MAX_LOG_ODDS).exp() / weights[fold.train].sum()).sqrt() / spread.flatten()[edges]
        features = (graphs.entries(edges) - mean[edges]) * scale
        coef, intercept = _weighted_ridge(features[fold.train], targets[fold.train], weights[fold.train])
        held_out[fold.test] = (features[fold.test] @ coef + intercept).cpu().numpy()
        coefs[model].view(len(intercept), -1)[:, edges] = coef.T * scale
        intercepts[model] = intercept - (mean[edges] * scale) @ coef
    return LinearPath(coefs, intercepts, held_out)


def _log_odds(coef: Tensor, spread: Tensor) -> Tensor:
    """Return each flat entry's posterior log-odds of an effect.

    A ridge coefficient over its edge's spread is a test statistic; the bulk of a channel gives its null scale.
    """
    varies = spread > 0
    statistics = torch.where(varies, coef.square().mean(dim=0) / spread.square(), torch.nan).flatten(1)
    median_of_chi_square = 0.455
    chi_square = median_of_chi_square * statistics / statistics.nanmedian(dim=1, keepdim=True).values
    prior_log_odds = math.log(_EXPECTED_EDGES / max(int(varies.sum()), _EXPECTED_EDGES))
    return torch.where(varies.flatten(), chi_square.flatten().nan_to_num() / 2 + prior_log_odds, -torch.inf)


def _weighted_ridge(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    shares = weights / weights.sum()
    centred = features - shares @ features
    identity = torch.eye(features.shape[1], device=features.device)
    coef = torch.linalg.solve(centred.T * weights @ centred + identity, centred.T * weights @ targets)
    return coef, shares @ (targets - features @ coef)
