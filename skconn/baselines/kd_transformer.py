"""The KD-Transformer: attention from a diffusion kernel on the distances between regions' signals."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from skconn._utils.params import POSITIVE_COUNT, StrOptions
from skconn.baselines.base import Network, SignalBaseline
from skconn.baselines.layers import NodeNorm

SLOPE = 0.1
N_DIFFUSION_STEPS = 4


class KernelAttention(nn.Module):
    """A Gaussian kernel between regions plus its powers, for each head. It has no queries, keys or softmax."""

    def __init__(self, n_heads: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.zeros(n_heads, 1, 1))
        self.gain = nn.Parameter(torch.ones(n_heads, 1, 1))
        self.step_weights = nn.Parameter(torch.ones(N_DIFFUSION_STEPS))

    def forward(self, features: Tensor) -> Tensor:
        """Map (n_scans, n_regions, n_features) to (n_scans, n_heads, n_regions, n_regions)."""
        gram = features @ features.mT / features.shape[-1]
        norms = gram.diagonal(dim1=1, dim2=2)
        distances = (norms.unsqueeze(1) + norms.unsqueeze(2) - 2 * gram).unsqueeze(1)
        # The floor keeps the kernel's products clear of denormal numbers, on which processors crawl.
        kernel = (distances * -self.log_sharpness.exp()).clamp_min(-15).exp()
        step = kernel / kernel.shape[-1]
        total = power = kernel
        for weight in self.step_weights:
            power = power @ step
            total = total.addcmul(power, weight)
        return self.gain * (0.2 * total).tanh()


class KernelBlock(nn.Module):
    """Mix regions, then channels, then frames. Features have the shape (n_scans * n_regions, n_channels, n_frames)."""

    code: Tensor

    def __init__(self, n_regions: int, n_inputs: int, n_outputs: int, n_heads: int) -> None:
        super().__init__()
        stride = n_outputs // n_inputs
        self.register_buffer("code", _sinusoids(n_regions, n_inputs), persistent=False)
        self.attention = KernelAttention(n_heads)
        self.merge = _convolution(n_heads * n_inputs, n_outputs)
        self.pointwise = _convolution(n_outputs, n_outputs)
        self.temporal = _convolution(n_outputs, n_outputs, 7, stride)
        self.skips = nn.ModuleList(
            _convolution(n_in, n_outputs, stride=step) if stride > 1 else nn.Identity()
            for n_in, step in [(n_inputs, 1), (n_inputs, 1), (n_outputs, stride)]
        )

    def forward(self, features: Tensor) -> Tensor:
        by_scan = features.unflatten(0, (-1, len(self.code)))
        attention = self.attention((by_scan + self.code).flatten(2))
        mixed = attention.transpose(1, 2).flatten(1, 2) @ by_scan.flatten(2)
        hidden = self.merge(mixed.view(len(features), -1, features.shape[-1]))
        hidden = leaky_relu(hidden + self.skips[0](features), SLOPE)
        hidden = leaky_relu(self.pointwise(hidden) + self.skips[1](features), SLOPE)
        return leaky_relu(self.temporal(hidden) + self.skips[2](hidden), SLOPE)


class KDTransformer(Network):
    def __init__(self, n_regions: int, n_classes: int, width: int, n_layers: int, n_heads: int, readout: str) -> None:
        super().__init__()
        widths = [width] + [width if 2 * layer < n_layers else 2 * width for layer in range(n_layers)]
        blocks = [KernelBlock(n_regions, n_in, n_out, n_heads) for n_in, n_out in pairwise(widths)]
        self.encoder = nn.Sequential(_convolution(1, width), nn.LeakyReLU(SLOPE), *blocks)
        self.normalize = NodeNorm(widths[-1]) if readout == "regions" else None
        self.head = nn.Linear(widths[-1] * (n_regions if readout == "regions" else 1), n_classes)

    def forward(self, signals: Tensor) -> Tensor:
        features = self.encoder(signals.flatten(0, 1).unsqueeze(1))
        nodes = features.mean(dim=2).unflatten(0, signals.shape[:2])
        return self.head(nodes.mean(dim=1) if self.normalize is None else self.normalize(nodes).flatten(1))


def _convolution(n_inputs: int, n_outputs: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(n_inputs, n_outputs, size, stride, size // 2, bias=False), nn.BatchNorm1d(n_outputs))


def _sinusoids(n_regions: int, n_channels: int) -> Tensor:
    channels = torch.arange(n_channels)
    angles = torch.arange(n_regions).outer(1e-4 ** ((channels - channels % 2) / n_channels))
    return (angles + channels % 2 * torch.pi / 2).sin().unsqueeze(-1)


@dataclass(kw_only=True, eq=False, repr=False)
class KDTransformerClassifier(SignalBaseline):
    """The diffusion kernel attention network (Zhang et al. 2022). It takes scans.

    The published network has ``width=64, n_layers=4, n_heads=6, readout="mean"``, and needs a GPU.

    Parameters
    ----------
    width : int, default=8
        Channels of the first half of the blocks. The others have twice as many, and half the frames.
    n_layers : int, default=2
    n_heads : int, default=2
    readout : {"regions", "mean"}, default="regions"
        The head reads each region's channels, or their mean over regions. At the default width that mean is 16
        numbers a scan, from which the network cannot fit its training scans.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, crop_length, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {
        **SignalBaseline._parameter_constraints,
        "width": POSITIVE_COUNT,
        "n_layers": POSITIVE_COUNT,
        "n_heads": POSITIVE_COUNT,
        "readout": [StrOptions({"regions", "mean"})],
    }
    _auto_steps = 200

    width: int = 8
    n_layers: int = 2
    n_heads: int = 2
    readout: str = "regions"
    # In a short crop, the distances between regions are mostly noise.
    crop_length: int | None = 180
    learning_rate: float = 5e-3

    def _build(self) -> KDTransformer:
        return KDTransformer(
            self.n_features_in_, len(self.classes_), self.width, self.n_layers, self.n_heads, self.readout
        )
