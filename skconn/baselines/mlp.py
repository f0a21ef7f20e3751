"""A perceptron on the edges of a connectivity matrix."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import flat_head


class EdgeMLP(Network):
    def __init__(self, n_regions: int, n_classes: int) -> None:
        super().__init__()
        self.head = flat_head(n_regions * (n_regions - 1) // 2, n_classes, slope=0.01)

    def forward(self, edges: Tensor) -> Tensor:
        return self.head(edges)


@dataclass(kw_only=True, eq=False, repr=False)
class EdgeMLPClassifier(GraphBaseline):
    """A perceptron on each graph's upper triangle: "PCC + MLP" of Liu et al. (2024).

    Parameters
    ----------
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.

    Examples
    --------
    >>> graphs = np.random.default_rng(0).standard_normal((8, 5, 5))
    >>> EdgeMLPClassifier(max_epochs=2).fit(graphs, [0, 1] * 4).predict_proba(graphs).shape
    (8, 2)
    """

    learning_rate: float = 3e-4

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, columns = np.triu_indices(self.n_features_in_, 1)
        return (edges[:, rows, columns],)

    def _build(self) -> EdgeMLP:
        return EdgeMLP(self.n_features_in_, len(self.classes_))
