"""What the affinity networks share: their input, their interface, and pretraining."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from skconn.nn.training import Recipe, train

DRAWS_PER_EPOCH = 32


@dataclass(frozen=True)
class Regions:
    """One scan as a network sees it. Signals are z-scores, with zeros in censored frames and dead regions."""

    signals: Tensor  # (n_frames, n_regions)
    usable: Tensor  # (n_frames,): 1, or 0 for a censored frame
    live: Tensor  # (n_regions,): 1, or 0 for a dead region
    positions: Tensor | None  # (n_regions, 3), in decimetres
    bridges_gaps: bool = True  # whether filters read censored frames as interpolated, or stop at them

    def frames(self, frames: slice) -> Self:
        """Return a stretch of the scan."""
        return replace(self, signals=self.signals[frames], usable=self.usable[frames])

    def draw(self, n_regions: int, generator: torch.Generator) -> Tensor:
        """Return the indices of up to `n_regions` random regions, live ones first."""
        keys = torch.rand(len(self.live), generator=generator).to(self.live.device) + self.live
        return keys.argsort(descending=True)[:n_regions]

    def pairs(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return a mask that is 1 for two different live regions."""
        return (rows[:, None] != columns) * self.live[rows, None] * self.live[columns]

    @property
    def indices(self) -> Tensor:
        """The indices of all regions."""
        return torch.arange(len(self.live), device=self.live.device)


class Trial(NamedTuple):
    """The reconstruction loss of some pairs of regions, and their affinities: (n_channels, n_rows, n_columns)."""

    loss: Tensor
    affinities: Tensor
    rows: Tensor
    columns: Tensor


class AffinityNetwork(nn.Module, ABC):
    """An encoder from regions to pairwise affinities, a decoder from those to signals, and a head for the prior."""

    recipe: ClassVar[Recipe]
    symmetric: ClassVar[bool]
    whitened: ClassVar[bool]

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        self.prior_head = nn.Linear(n_channels, 1)

    @abstractmethod
    def forward(self, scan: Regions) -> Tensor:
        """Return affinities of shape (n_channels, n_regions, n_regions), zero on the diagonal and for dead regions."""

    @abstractmethod
    def trial(self, scan: Regions, generator: torch.Generator) -> Trial:
        """Encode and decode a random part of a scan."""

    @abstractmethod
    def reconstruct(self, scan: Regions) -> Tensor:
        """Return every region's signal as decoded from other regions, of shape (n_frames, n_regions)."""

    def at(self, scan: Regions, entries: Tensor) -> Tensor:
        """Return the affinities at some flat entries, of shape (n_channels, n_entries)."""
        return self(scan).flatten(1)[:, entries]

    def prior_loss(self, scan: Regions, trial: Trial, prior: Tensor) -> Tensor:
        """Eq. 4, over the pairs for which `prior` is not NaN."""
        targets = prior[trial.rows][:, trial.columns]
        known = scan.pairs(trial.rows, trial.columns) * ~targets.isnan()
        errors = self.prior_head(trial.affinities.permute(1, 2, 0))[..., 0] - targets.nan_to_num()
        return masked_mean(errors.square(), known)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of the values where `mask` is 1, or zero if there are none."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def pretrain(
    network: AffinityNetwork,
    fetch: Callable[[int], tuple[Regions, Tensor | None]],
    n_scans: int,
    recipe: Recipe,
    prior_weight: float,
    generator: torch.Generator,
    verbose: int = 0,
) -> list[dict[str, float]]:
    """Train on scans drawn at random, each fetched with its prior, and return the history.

    An epoch is a fixed number of draws: every scan offers thousands of pairs, so a larger cohort needs no more.
    """

    def draw_loss() -> Tensor:
        scan, prior = fetch(int(torch.randint(n_scans, (), generator=generator)))
        trial = network.trial(scan, generator)
        return trial.loss if prior is None else trial.loss + prior_weight * network.prior_loss(scan, trial, prior)

    def batch_loss(draws: np.ndarray) -> Tensor:
        return torch.stack([draw_loss() for _ in draws]).mean()

    return train(network, batch_loss, np.arange(DRAWS_PER_EPOCH), recipe, generator, verbose=verbose)
