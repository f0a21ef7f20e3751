"""The affinity network of Liu et al. (MICCAI 2024), in the form that its authors released."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from skconn.nn.affinity_base import AffinityNetwork, Regions, Trial, masked_mean
from skconn.nn.training import Recipe

WINDOW = 175
WIDTH = 64
N_DRAWN = 16
_STRIDE, _N_STEPS = 4, 41  # of the convolutions together, and their outputs in a window
# Where tanh bends most. At zero it is odd, and the mean of a tanh of a sum would ignore the terms' covariance.
BEND = math.atanh(3**-0.5)


class PaperAffinityNetwork(AffinityNetwork):
    """Compress each signal to a vector, and take a pair's affinity from the two vectors side by side.

    The layers need 175 frames. Training pads a shorter scan with zeros, and cuts a longer one at random.
    """

    recipe = Recipe(max_epochs=60, batch_size=2, learning_rate=0.002, anneal=True)
    symmetric = False
    whitened = False

    def __init__(self, n_channels: int) -> None:
        super().__init__(n_channels)
        self.signal = nn.Sequential(
            *(nn.Conv1d(1, 32, 4, stride=2), nn.ReLU()),
            *(nn.Conv1d(32, 64, 4), nn.ReLU()),
            *(nn.Conv1d(64, 64, 3, stride=2), nn.ReLU()),
            *(nn.Conv1d(64, 10, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(410, WIDTH), nn.ReLU()),
        )
        for layer in self.signal:
            if isinstance(layer, nn.Conv1d | nn.Linear):
                nn.init.orthogonal_(layer.weight, gain=math.sqrt(2))
                nn.init.zeros_(layer.get_parameter("bias"))
        self.position = nn.Linear(3, WIDTH)
        self.shared = nn.Linear(WIDTH, WIDTH)
        self.affinity = nn.Linear(2 * WIDTH, n_channels)
        self.lift = nn.Linear(n_channels, WINDOW)
        self.decoder = nn.Linear(WINDOW, WINDOW)

    def forward(self, scan: Regions) -> Tensor:
        """Average the affinities over every fourth start of the scan, read as a ring, and over both signs.

        One window's affinity is a term for each signal, which mostly tells when the scan began. The average cancels
        that, and leaves the covariance of the two terms.
        """
        if not scan.bridges_gaps:  # as models of format version 1 did
            return self._over_adjacent_windows(scan)
        signals = scan.signals[scan.usable > 0].T
        n_starts = -(-signals.shape[1] // _STRIDE)
        ring = signals[:, None, torch.arange(_STRIDE * (n_starts - 1) + WINDOW) % signals.shape[1]]
        convolutions, dense, total = self.signal[:-3], self.signal[-3:], signals.new_zeros(())
        for sign in (1, -1):
            windows = convolutions(sign * ring).unfold(2, _N_STEPS, 1).permute(2, 0, 1, 3)
            embeddings = dense(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])
            for rows, columns in zip(*self._terms(embeddings, scan.positions), strict=True):
                total = ((rows + BEND)[:, None] + columns).tanh() + total
        return (total / (2 * n_starts)).permute(2, 0, 1) * scan.pairs(scan.indices, scan.indices)

    def _over_adjacent_windows(self, scan: Regions) -> Tensor:
        n_frames = len(scan.usable)
        # A last window that would add less than a tenth of its frames is not worth its time.
        n_windows = max(1, math.ceil(n_frames / WINDOW - 0.1))
        starts = np.linspace(0, max(0, n_frames - WINDOW), n_windows).round().astype(int)
        windows = [window(scan, start) for start in starts]
        total = sum(part.usable.sum() * self.encode(part, scan.indices) for part in windows)
        n_usable = torch.cat([part.usable for part in windows]).sum().clamp(min=1)
        return (total / n_usable).permute(2, 0, 1) * scan.pairs(scan.indices, scan.indices)

    def encode(self, scan: Regions, regions: Tensor) -> Tensor:
        """Eq. 1-2 on one window: (n_regions, n_regions, n_channels), a term for the row plus one for the column."""
        positions = None if scan.positions is None else scan.positions[regions]
        rows, columns = self._terms(self.signal(scan.signals.T[regions, None]), positions)
        return (rows[:, None] + columns).tanh()

    def _terms(self, embeddings: Tensor, positions: Tensor | None) -> tuple[Tensor, Tensor]:
        shared = self.shared(embeddings if positions is None else embeddings + self.position(positions))
        left, right = self.affinity.weight.chunk(2, dim=1)
        return shared @ left.T, shared @ right.T + self.affinity.bias

    def decode(self, affinities: Tensor, references: Tensor) -> Tensor:
        """Eq. 3."""
        return self.decoder(self.lift(affinities).tanh() + references).tanh()

    def trial(self, scan: Regions, generator: torch.Generator) -> Trial:
        """Rebuild both signals of every pair among some regions from the pair's one affinity."""
        part = window(scan, int(torch.randint(max(0, len(scan.usable) - WINDOW) + 1, (), generator=generator)))
        regions = scan.draw(N_DRAWN, generator)
        affinities, signals = self.encode(part, regions), part.signals.T[regions]
        both = torch.stack(torch.broadcast_tensors(signals[:, None], signals))
        errors = (self.decode(affinities, both.flip(0)) - both).square().mean(dim=0)
        loss = masked_mean(errors, scan.pairs(regions, regions)[..., None] * part.usable)
        return Trial(loss, affinities.permute(2, 0, 1), regions, regions)

    def reconstruct(self, scan: Regions) -> Tensor:
        """Rebuild each region from one reference: the live region half-way round the columns from it."""
        live = scan.live.nonzero()[:, 0]
        targets = torch.arange(len(live), device=live.device)
        references = targets.roll(len(live) // 2)
        rebuilt = torch.zeros_like(scan.signals)
        for start in [*range(0, len(rebuilt) - WINDOW, WINDOW), max(0, len(rebuilt) - WINDOW)]:
            part = window(scan, start)
            decoded = self.decode(self.encode(part, live)[targets, references], part.signals.T[live[references]])
            rebuilt[start : start + WINDOW, live] = decoded.T[: len(rebuilt)]
        return rebuilt


def window(scan: Regions, start: int) -> Regions:
    """Return the 175 frames from `start`, with censored frames past the scan's end."""
    part = scan.frames(slice(start, start + WINDOW))
    missing = WINDOW - len(part.usable)
    signals = nn.functional.pad(part.signals, (0, 0, 0, missing))
    return Regions(signals, nn.functional.pad(part.usable, (0, missing)), scan.live, scan.positions)
