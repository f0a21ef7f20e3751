"""Ridge regression from graphs to class indicators, with a penalty for each channel and exact held-out scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skconn.data.subjects import Fold, first_scans, repeated_scans
from skconn.data.targets import Targets
from skconn.nn.stack import Channel, GraphStack
from skconn.prediction.linear.evidence import kernel_weights

# Regression on indicators times two gives scores near logits, where probabilities are not extreme.
LOGIT_SCALE = 2.0
# Prior shares of the labels' variance, relative to that of the node features.
EDGE_SHARE = 0.35
NOISE_SHARE = 1.5
# The best penalties do not depend on the number of scans, so a sample finds them.
_MAX_TUNING_SCANS = 1500
_INTERCEPT_VARIANCE = 1e3


class LinearPath(NamedTuple):
    """Linear models from graphs to class scores: one without each inner fold, and last the one from all scans."""

    coefs: Tensor  # (n_folds + 1, n_classes, n_channels, n_regions, n_regions)
    intercepts: Tensor  # (n_folds + 1, n_classes)
    held_out: np.ndarray  # (n_scans, n_classes), each from a model that did not see the scan's subject


def fit_ridge(graphs: GraphStack, labels: Targets, folds: Sequence[Fold]) -> LinearPath:
    """Solve in the dual, where the cost follows the scans and not the far more numerous edges."""
    device = graphs.channels[0].values.device
    targets = torch.as_tensor(LOGIT_SCALE * labels.values, device=device)
    noise = torch.as_tensor(1 / labels.weights, device=device)
    gains = _channel_gains(graphs.channels, targets, noise, first_scans(labels.subjects))

    covariance = torch.diag(noise).add_(_INTERCEPT_VARIANCE)
    for gain, channel in zip(gains, graphs.channels, strict=True):
        covariance.add_(channel.gram, alpha=gain)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    dual = precision @ targets

    def errors_without(scans: np.ndarray) -> Tensor:
        return torch.linalg.solve(precision[scans[:, np.newaxis], scans], dual[scans])

    held_out = targets - dual / precision.diagonal()[:, None]
    for scans in repeated_scans(labels.subjects):
        held_out[scans] = targets[scans] - errors_without(scans)
    fold_duals = [dual - precision[:, fold.test] @ errors_without(fold.test) for fold in folds]
    duals = torch.stack([*fold_duals, dual]).mT

    weights = [gain * _primal(duals, channel) for gain, channel in zip(gains, graphs.channels, strict=True)]
    coefs = torch.stack(weights, dim=2)
    intercepts = _INTERCEPT_VARIANCE * duals.sum(dim=-1).float() - torch.tensordot(coefs, graphs.mean(), dims=3)
    return LinearPath(coefs, intercepts, held_out.cpu().numpy())


def _channel_gains(channels: Sequence[Channel], targets: Tensor, noise: Tensor, scans: np.ndarray) -> list[float]:
    """Return each channel's inverse penalty.

    It is tuned on one scan a subject, since repeated scans would reward a channel for recognising people.
    """
    scans = scans[:: -(-len(scans) // _MAX_TUNING_SCANS)]
    variances = [channel.gram.diagonal().mean().item() or 1.0 for channel in channels]
    kernels = [
        channel.gram[scans[:, np.newaxis], scans].double() / variance
        for channel, variance in zip(channels, variances, strict=True)
    ]
    n_edge_channels = len(channels) - 1
    prior = np.array([*[EDGE_SHARE / max(n_edge_channels, 1)] * n_edge_channels, 1, NOISE_SHARE])
    *weights, noise_weight = kernel_weights(torch.stack([*kernels, noise[scans].diag()]), targets[scans], prior)
    return [float(weight / noise_weight / variance) for weight, variance in zip(weights, variances, strict=True)]


def _primal(duals: Tensor, channel: Channel) -> Tensor:
    centred_duals = (duals - duals.mean(dim=-1, keepdim=True)).float()
    return channel.expand(centred_duals @ channel.values * channel.varies)
