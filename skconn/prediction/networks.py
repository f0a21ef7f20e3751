"""The training of a predictor's signed graph networks: one of a kind for each inner fold."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn.functional import cross_entropy

from skconn._utils.parallel import thread_map
from skconn.data.graphs import NODE_VIEWS, Graphs
from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.nn.runtime import Weights, initialize, make_generator, one_torch_thread, to_tensor, weights_of
from skconn.nn.training import Recipe, train
from skconn.numerics.linear.paths import LinearPath, Problem, fit_ridge
from skconn.numerics.linear.solvers import Features
from skconn.prediction.ensemble import BATCH_SIZE, NETWORKS, Inputs
from skconn.prediction.settings import Settings
from skconn.prediction.wiring import Wiring, choose_wiring

# Graph entries that a network may read, in all, while its held-out loss does not improve.
_PATIENCE_IN_ENTRIES = {"narrow": 2.5e7, "wide": 2.5e6}
_MIN_PATIENCE = {"narrow": 3, "wide": 1}
# A wide network starts near its best, from where its held-out loss would creep down for many epochs.
_TOLERANCE = {"narrow": 0.0, "wide": 0.01}
_OVERHEAD_IN_ENTRIES = 400
# Rows of node features that give a wide network its scales and principal axes.
_N_SAMPLED_ROWS = 8000


class Member(NamedTuple):
    """One fold's network."""

    network: Any
    without_fold: Weights
    final: Weights  # a wide network's head has then seen all scans
    held_out: np.ndarray  # the scores of the fold's scans
    prototypes: np.ndarray  # each class's mean embedding
    history: list[dict[str, float]]


class Trained(NamedTuple):
    """The networks of one kind."""

    design: dict[str, Any]  # their kind, architecture and inputs
    members: list[Member]
    held_out: np.ndarray

    @property
    def history(self) -> list[dict[str, Any]]:
        names = ({"network": self.design["kind"], "fold": index} for index in range(len(self.members)))
        return [name | row for name, member in zip(names, self.members, strict=True) for row in member.history]

    def ensemble(self, weights: np.ndarray, fold: int) -> dict[str, Any]:
        """Return an item of `Predictor.ensembles`: the network without a fold, or at -1 all of them."""
        members = self.members if fold == -1 else [self.members[fold]]
        return self.design | {
            "networks": [member.final if fold == -1 else member.without_fold for member in members],
            "prototypes": np.array([member.prototypes for member in members]),
            "weights": weights,
        }


class Trainer:
    """Trains a network without each fold, and stops it on that fold. Numbers are z-scores."""

    def __init__(
        self, graphs: Graphs, targets: Targets, folds: Sequence[Fold], settings: Settings, rng: np.random.RandomState
    ) -> None:
        self._graphs, self._targets, self._folds, self._settings, self._rng = graphs, targets, folds, settings, rng
        self._weights = self._tensor(targets.weights[:, np.newaxis] * ~np.isnan(targets.values))
        self._values = self._tensor(np.nan_to_num(targets.values))

    def narrow(self, offsets: np.ndarray, start: Trained | None = None) -> Trained:
        """Train narrow networks, under a group lasso, to add to the `offsets`."""
        base, sparsity = self._tensor(offsets), self._settings.auto("sparsity", "narrow") * len(offsets) ** -0.5

        def loss(outputs: Tensor, scans: np.ndarray) -> Tensor:
            if self._targets.are_numbers:
                return self._squared_error(base[scans] + outputs - self._values[scans], scans)
            return cross_entropy(base[scans] + outputs, self._weights[scans] * self._values[scans])

        def fit(network: Any, inputs: Inputs, fold: Fold, generator: torch.Generator) -> Member:
            history = self._descend("narrow", network, inputs, fold, generator, loss, sparsity)
            embeddings, weights = _embed(network, inputs, np.arange(len(offsets))), weights_of(network)
            held_out = network.head(embeddings[fold.test]).cpu().numpy()
            return Member(network, weights, weights, held_out, self._prototypes(embeddings, fold), history)

        return self._each_fold("narrow", fit, start)

    def wide(self, problem: Problem, start: Trained | None = None, rewire: bool = False) -> Trained:
        """Train wide networks on the targets of the linear path's `problem`.

        The head is a ridge regression on the embeddings. It is solved before gradient descent on all weights, which
        would need far more passes to find it and could not choose its penalty, and again afterwards, on all scans.
        With `rewire`, each network reads the structure that the scans outside its fold choose.
        """
        aims, everyone = self._tensor(problem.targets), np.arange(len(problem.targets))

        def loss(outputs: Tensor, scans: np.ndarray) -> Tensor:
            return self._squared_error(outputs - aims[scans], scans)

        def fit(network: Any, inputs: Inputs, fold: Fold, generator: torch.Generator) -> Member:
            def solve() -> tuple[Tensor, Features, LinearPath]:
                embeddings = _embed(network, inputs, everyone)
                features = Features.of(embeddings.cpu().numpy())
                return embeddings, features, fit_ridge(problem._replace(blocks=[features]), [fold.test])

            def with_head(features: Features, path: LinearPath, model: int) -> Weights:
                coef = path.coefs[0][model]
                network.head.assign(self._tensor(coef), self._tensor(path.intercepts[model] - coef @ features.mean))
                return weights_of(network)

            with_head(*solve()[1:], 0)
            history = self._descend("wide", network, inputs, fold, generator, loss)
            embeddings, features, path = solve()
            states = with_head(features, path, 0), with_head(features, path, -1)
            return Member(network, *states, path.held_out[fold.test], self._prototypes(embeddings, fold), history)

        wirings = [choose_wiring(self._graphs, problem.targets, fold.train) for fold in self._folds] if rewire else []
        return self._each_fold("wide", fit, start, wirings)

    def _each_fold(
        self, kind: str, fit: Callable[..., Member], start: Trained | None, wirings: Sequence[Wiring] = ()
    ) -> Trained:
        graphs, device, blocks = self._graphs, self._settings.device, self._graphs.blocks
        n_regions, views = graphs.shape[-1], []
        architecture = self._settings.architecture(kind, n_regions, len(graphs.channels), self._values.shape[1])
        if kind == "wide" and not architecture["n_blended"]:
            views = [name for name in NODE_VIEWS if name in blocks]
            architecture["view_widths"] = tuple(int(np.prod(blocks[name].layout.shape[1:])) for name in views)
            architecture["rewired"] = bool(wirings)
        elif wirings:
            raise ValueError("rewire=True needs the graphs' own edges. Set compress_channels=False.")
        names = [*graphs.channels, *views]
        means = {name: blocks[name].layout.unpack(blocks[name].values.mean(axis=0, dtype=float)) for name in names}
        inputs = Inputs(graphs, means, device, sum_edges=not architecture["n_blended"], keep=True)
        n_edges, shares = len(graphs.channels) - 1, [blocks[name].share for name in names]
        shares[:n_edges] = [sum(shares[:n_edges])]
        generators = [make_generator(self._rng) for _ in self._folds]

        def fit_fold(index: int) -> Member:
            fold, generator = self._folds[index], generators[index]
            with one_torch_thread(), torch.no_grad():
                fresh: Any = initialize(lambda: NETWORKS[kind](**architecture), generator, device)
                network = deepcopy(start.members[index].network) if start else fresh
                network.centre([self._tensor(mean) for mean in means.values()]).eval()
                if kind == "wide" and not start:
                    if wirings:
                        network.wiring.copy_(torch.as_tensor(np.array(wirings[index])))
                    sample = np.arange(len(graphs))[:: -(-len(graphs) * n_regions // _N_SAMPLED_ROWS)]
                    network.prepare(inputs[sample], shares, generator)
                return fit(network, inputs, fold, generator)

        members = list(thread_map(fit_fold, range(len(self._folds)), n_jobs=self._settings.n_jobs))
        held_out = np.zeros(self._values.shape)
        for fold, member in zip(self._folds, members, strict=True):
            held_out[fold.test] = member.held_out
        return Trained({"kind": kind, "architecture": architecture, "inputs": names}, members, held_out)

    def _descend(
        self,
        kind: str,
        network: Any,
        inputs: Inputs,
        fold: Fold,
        generator: torch.Generator,
        loss: Callable[[Tensor, np.ndarray], Tensor],
        sparsity: float = 0.0,
    ) -> list[dict[str, float]]:
        settings, (n_scans, *_, n_regions) = self._settings, self._graphs.shape
        if isinstance(patience := settings.patience, str):
            affordable = _PATIENCE_IN_ENTRIES[kind] / (n_scans * (n_regions**2 + _OVERHEAD_IN_ENTRIES))
            patience = max(_MIN_PATIENCE[kind], int(min(affordable, n_scans / 4)))
        rate, decay = settings.auto("learning_rate", kind), settings.weight_decay
        return train(
            network,
            lambda scans: loss(network(*inputs[scans]), scans) + (sparsity and sparsity * network.group_lasso()),
            fold.train,
            Recipe(settings.max_epochs, settings.batch_size, rate, decay, patience, _TOLERANCE[kind]),
            generator,
            validation_loss=lambda: float(loss(network.head(_embed(network, inputs, fold.test)), fold.test)),
            verbose=settings.verbose,
        )

    def _squared_error(self, errors: Tensor, scans: np.ndarray) -> Tensor:
        return (self._weights[scans] * errors.square()).mean() / 2

    def _prototypes(self, embeddings: Tensor, fold: Fold) -> np.ndarray:
        members = self._values[fold.train, : len(self._targets.classes)].T
        return (members @ embeddings[fold.train] / members.sum(dim=1, keepdim=True).clamp(min=1)).cpu().numpy()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, self._settings.device)


def _embed(network: Any, inputs: Inputs, scans: np.ndarray) -> Tensor:
    return torch.cat([network.embed(*inputs[scans[batch]]) for batch in gen_batches(len(scans), BATCH_SIZE)])
