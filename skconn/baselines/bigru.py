"""A bidirectional GRU on each region's signal."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from skconn.baselines.base import Network, SignalBaseline
from skconn.baselines.layers import flat_head, initialize_he, perceptron
from skconn.nn.random import Dropout

WINDOW = 8
EMBEDDING_WIDTH = 8


class RegionEncoder(nn.Module):
    """Embed each region's signal on its own, reading a window of frames a step."""

    def __init__(self, dropout: float = 0.5) -> None:
        super().__init__()
        self.gru = nn.GRU(WINDOW, WINDOW, num_layers=4, bidirectional=True)
        self.project = nn.Sequential(Dropout(dropout), *perceptron(2 * WINDOW, WINDOW, EMBEDDING_WIDTH, slope=0.2))
        initialize_he(self)

    def forward(self, signals: Tensor) -> Tensor:
        steps = signals.flatten(0, 1).unfold(1, WINDOW, WINDOW).transpose(0, 1)
        return self.project(self.gru(steps)[0][-1]).unflatten(0, signals.shape[:2])


class BiGRU(Network):
    def __init__(self, n_regions: int, n_classes: int) -> None:
        super().__init__()
        # Dropout on a region's 16 features is louder than what sets scans apart, and would stall a short training.
        self.encoder = RegionEncoder(dropout=0.0)
        self.head = flat_head(n_regions * EMBEDDING_WIDTH, n_classes, dropout=0.5)

    def forward(self, signals: Tensor) -> Tensor:
        return self.head(self.encoder(signals))

    def loss(self, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        """Rotate half of the scans in time, so that they end at a random frame.

        The last step's output tells mostly of the last frames. If those never changed, the network would learn them by
        heart. If they always did, it would never train on the frames that it reads in prediction.
        """
        (signals,) = inputs
        draws = torch.rand(2, len(signals), generator=self.generator, device=signals.device)
        shifts = (draws[0] * signals.shape[-1] * (draws[1] < 0.5)).int().tolist()
        rotated = [scan.roll(shift, dims=-1) for scan, shift in zip(signals, shifts, strict=True)]
        return super().loss((torch.stack(rotated),), targets)


@dataclass(kw_only=True, eq=False, repr=False)
class BiGRUClassifier(SignalBaseline):
    """A GRU shared by all regions, which meet only in the head: the graph-free baseline of Kan et al. (2022).

    It takes scans.

    Parameters
    ----------
    max_epochs, batch_size, learning_rate, weight_decay, mixup, crop_length, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.

    Examples
    --------
    >>> import numpy as np
    >>> scans = [np.random.default_rng(0).standard_normal((n_frames, 5)) for n_frames in (40, 50, 60, 70)]
    >>> BiGRUClassifier(max_epochs=2).fit(scans, [0, 1, 0, 1]).predict_proba(scans).shape
    (4, 2)
    """

    _auto_steps = 300
    _frames_a_step = WINDOW

    crop_length: int | None = None
    learning_rate: float = 5e-3

    def _build(self) -> BiGRU:
        return BiGRU(self.n_features_in_, len(self.classes_))
