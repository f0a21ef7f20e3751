"""A predictor's frozen networks, and graphs in the form that they read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skconn.data.graphs import Graphs
from skconn.nn.runtime import check_device, one_torch_thread, restore, to_tensor
from skconn.nn.signed_gcn import NarrowGCN, SignedNetwork, WideGCN, contrastive_loss

NETWORKS: dict[str, type[SignedNetwork]] = {"narrow": NarrowGCN, "wide": WideGCN}
BATCH_SIZE = 32
_MAX_DENSE_ENTRIES = 2**28


class Inputs:
    """Graphs as a network reads them: indexing by scans gives a dense tensor of each block that has one of the `means`.

    A view that the graphs lack is its mean.
    """

    def __init__(
        self,
        graphs: Graphs,
        means: Mapping[str, np.ndarray],
        device: str,
        *,
        sum_edges: bool = False,
        keep: bool = False,
    ) -> None:
        self._blocks, self._means, self._device = graphs.blocks, means, check_device(device)
        self._n_summed = max(len(graphs.channels) - 1, 1) if sum_edges else 1
        self._kept: list[Tensor] = []
        if keep and len(graphs) * sum(mean.size for mean in means.values()) < _MAX_DENSE_ENTRIES:
            self._kept = self[np.arange(len(graphs))]

    def __getitem__(self, scans: np.ndarray) -> list[Tensor]:
        if self._kept:
            return [block.index_select(0, torch.as_tensor(scans, device=self._device)) for block in self._kept]
        arrays = [self._unpack(name, scans) for name in self._means]
        arrays[: self._n_summed] = [sum(arrays[1 : self._n_summed], arrays[0])]
        return [to_tensor(array, self._device) for array in arrays]

    def _unpack(self, name: str, scans: np.ndarray) -> np.ndarray:
        if (block := self._blocks.get(name)) is None:
            return np.broadcast_to(self._means[name], (len(scans), *self._means[name].shape))
        return block.layout.unpack(block.values[scans])


class Ensemble:
    """Frozen networks of one kind, whose outputs are averaged. It is built from an item of `Predictor.ensembles`."""

    def __init__(self, stored: Mapping[str, Any], means: Mapping[str, np.ndarray], device: str) -> None:
        self._stored, self._device = stored, device
        self._means = {name: means[name] for name in stored["inputs"]}
        # In single precision, rounding would depend on a scan's place in its batch.
        centres = [to_tensor(mean, check_device(device)).double() for mean in self._means.values()]
        self._networks = [
            restore(lambda: NETWORKS[stored["kind"]](**stored["architecture"]), state, device).double().centre(centres)
            for state in stored["networks"]
        ]

    def scores(self, graphs: Graphs) -> np.ndarray:
        """Return what the networks add to `Predictor.scores`."""
        blocks, outputs = Inputs(graphs, self._means, self._device), []
        with one_torch_thread():
            for batch in gen_batches(len(graphs), BATCH_SIZE):
                inputs = [block.double() for block in blocks[np.arange(len(graphs))[batch]]]
                outputs.append(torch.stack([network(*inputs) for network in self._networks]).mean(dim=0))
        return self._stored["weights"] * torch.cat(outputs).cpu().numpy()

    def gradients(self, graphs: Graphs, slopes: np.ndarray, pull: Any) -> dict[str, np.ndarray]:
        """Return what the networks add to `Predictor.gradients`."""
        blocks = Inputs(graphs, self._means, self._device)[np.arange(len(graphs))]
        inputs = [block.double().requires_grad_() for block in blocks]
        weighted = to_tensor(slopes * self._stored["weights"], self._device)
        with one_torch_thread(), torch.enable_grad():
            loss = inputs[0].new_zeros(())
            for index, network in enumerate(self._networks):
                embeddings = network.embed(*inputs)
                loss = loss + (network.head(embeddings) * weighted).sum()
                if pull is not None:
                    classes, weights = (torch.as_tensor(part, device=self._device) for part in pull)
                    prototypes = to_tensor(self._stored["prototypes"][index], self._device)
                    loss = loss + weights @ contrastive_loss(embeddings, prototypes, classes)
            gradients = torch.autograd.grad(loss / len(self._networks), inputs, materialize_grads=True)
        return {name: gradient.cpu().numpy() for name, gradient in zip(self._means, gradients, strict=True)}
