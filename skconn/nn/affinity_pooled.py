"""The default affinity network: products of two regions' embeddings, pooled over time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skconn.nn.affinity_base import AffinityNetwork, Regions, Trial, masked_mean
from skconn.nn.training import Recipe

KERNEL = 5
N_FILTERS = 16
N_FEATURES = 8
N_TARGETS = 32
REFERENCE_SHARES = (0.05, 0.5)


class PooledAffinityNetwork(AffinityNetwork):
    """Encode affinities on one half of a scan, and use them to rebuild regions from each other on the other half.

    The decoder never sees the frames that the encoder saw, so affinities can help only by describing how regions
    are coupled. Each channel rebuilds a region from its own share of the others: a small share rewards any shared
    signal, and a large one rewards only what a reference adds to the rest.
    """

    recipe = Recipe(max_epochs=3, batch_size=2, learning_rate=0.05, anneal=True)
    symmetric = True
    whitened = True
    shares: Tensor

    def __init__(self, n_channels: int) -> None:
        super().__init__(n_channels)
        self.log_context = nn.Parameter(torch.tensor(-2.0))
        self.convolution = nn.Linear(2 * KERNEL, N_FILTERS)
        self.features = nn.Linear(N_FILTERS, N_FEATURES, bias=False)
        self.position = nn.Linear(3, N_FEATURES)
        self.affinity = nn.Linear(N_FEATURES, n_channels, bias=False)
        self.gains = nn.Parameter(torch.ones(n_channels))
        low, high = REFERENCE_SHARES
        self.register_buffer("shares", low * (high / low) ** ((torch.arange(n_channels) + 0.5) / n_channels))

    def forward(self, scan: Regions, rows: Tensor | None = None) -> Tensor:
        """Eq. 2, between the regions in `rows`, by default all, and all regions."""
        embeddings = self.embed(scan)
        products = (embeddings if rows is None else embeddings[:, :, rows]).mT @ embeddings
        products = products * scan.pairs(scan.indices if rows is None else rows, scan.indices)
        return (self.affinity.weight @ products.flatten(1)).tanh_().unflatten(1, products.shape[1:])

    def at(self, scan: Regions, entries: Tensor) -> Tensor:
        embeddings = self.embed(scan) if scan.live.all() else self.embed(scan) * scan.live
        # On the CPU, numpy's symmetric product and its tanh take a quarter of the time of torch's.
        xp: Any = np if embeddings.is_cpu else torch
        embeddings, mixing, entries = map(xp.asarray, (embeddings, self.affinity.weight, entries))
        products = (embeddings.mT @ embeddings).reshape(N_FEATURES, -1)
        return torch.as_tensor(xp.tanh(mixing @ (products.take(entries, 1) if xp is np else products[:, entries])))

    def embed(self, scan: Regions) -> Tensor:
        """Eq. 1, with time kept: (n_features, n_frames, n_regions), and one more frame for the positions."""
        streams = torch.stack([scan.signals, unexplained(scan.signals, self.log_context.exp() / scan.usable.sum())])
        windows = sliding_windows(streams, scan.usable, scan.bridges_gaps).flatten(0, 1).flatten(1)
        filtered = torch.addmm(self.convolution.bias[:, None], self.convolution.weight, windows).relu_()
        features = (self.features.weight @ filtered).unflatten(1, scan.signals.shape)
        usable = scan.usable[:, None]
        features = (features - (scan.usable / scan.usable.sum())[None] @ features) * usable
        features = features * ((features * features).sum(dim=1, keepdim=True) + 1e-6).rsqrt()
        if scan.positions is None:
            return features
        # The features have zero mean, so one more frame gives the same products as adding positions to every frame.
        return torch.cat([features, self.position(scan.positions).T[:, None]], dim=1)

    def trial(self, scan: Regions, generator: torch.Generator) -> Trial:
        """Eq. 3, with each channel's squared error averaged in closed form over the draws of its references."""
        halves, first = split(scan), int(torch.randint(2, (), generator=generator))
        encoded, decoded = halves[first], halves[1 - first]
        rows = scan.draw(N_TARGETS, generator)
        affinities = self(encoded, rows)
        weights, shares = affinities * self.gains[:, None, None], self.shares[:, None]
        signals = decoded.signals.T
        bias = (shares[..., None] * (weights @ signals) - signals[rows]).square().sum(dim=-1)
        variance = shares * (1 - shares) * (weights.square() @ signals.square().sum(dim=-1))
        # A channel can explain an amount in proportion to its share, so this weighting trains all of them alike.
        errors = ((bias + variance) / shares).sum(dim=0) / (1 / shares).sum() / decoded.usable.sum()
        return Trial(masked_mean(errors, scan.live[rows]), affinities, rows, scan.indices)

    def reconstruct(self, scan: Regions) -> Tensor:
        """Rebuild each half from all other regions, with the other half's affinities."""
        first, second = split(scan)
        gains = self.gains * self.shares / len(self.shares)
        halves = [(first, second), (second, first)]
        return torch.cat([decoded.signals @ torch.tensordot(gains, self(encoded), 1).T for decoded, encoded in halves])


def unexplained(signals: Tensor, strength: Tensor) -> Tensor:
    """Return X (I + strength X'X)^-1: what a ridge regression on all regions leaves of each region's signal."""
    tall = signals.shape[0] > signals.shape[1]
    short = signals.T if tall else signals
    system = torch.eye(len(short), device=short.device) + strength * (short @ short.T)
    residuals = torch.cholesky_inverse(torch.linalg.cholesky(system)) @ short
    return residuals.T if tall else residuals


def sliding_windows(streams: Tensor, usable: Tensor, bridges_gaps: bool = True) -> Tensor:
    """Return (n_streams, KERNEL, n_frames, n_regions): each frame's neighbours, zero past an end.

    Filters that stopped at each gap would give a censored scan other affinities, so its gaps are interpolated.
    """
    reach, n_frames, has_gaps = KERNEL // 2, len(usable), not usable.all()
    if has_gaps and bridges_gaps:
        kept, frames = usable.nonzero()[:, 0], torch.arange(n_frames, device=usable.device)
        before = kept[(torch.searchsorted(kept, frames, right=True) - 1).clamp(min=0)]
        after = kept[torch.searchsorted(kept, frames).clamp(max=len(kept) - 1)]
        share = (frames - before) / (after - before).clamp(min=1)
        streams = streams[:, before].lerp(streams[:, after], share[:, None])
    neighbours = nn.functional.pad(streams, (0, 0, reach, reach)).unfold(1, n_frames, 1).mT
    if bridges_gaps or not has_gaps:
        return neighbours
    runs = (1 - usable).cumsum(dim=0)
    return neighbours * (nn.functional.pad(runs, (reach, reach)).unfold(0, n_frames, 1) == runs)[..., None]


def split(scan: Regions) -> tuple[Regions, Regions]:
    """Cut a scan into two stretches with equally many usable frames."""
    frames = scan.usable.nonzero()
    middle = int(frames[len(frames) // 2])
    return scan.frames(slice(middle)), scan.frames(slice(middle, None))
