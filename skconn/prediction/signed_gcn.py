"""The signed graph network of TBDS, with a linear path beside it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from skconn._utils.parallel import thread_map
from skconn._utils.params import FRACTION, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, StrOptions, shared
from skconn.data.graphs import as_stack
from skconn.data.subjects import Fold, inner_folds
from skconn.data.targets import Targets
from skconn.nn.graph_classifier import ChannelNetwork, GraphClassifier
from skconn.nn.runtime import check_device, initialize, make_generator, one_torch_thread, to_tensor, weights_of
from skconn.nn.signed_gcn import SignedGCN
from skconn.nn.stack import GraphStack
from skconn.nn.training import Recipe
from skconn.prediction.linear.calibration import Blend, fit_blend
from skconn.prediction.linear.focus import fit_focused
from skconn.prediction.linear.ridge import LinearPath, fit_ridge
from skconn.prediction.network import NetworkClassifier

N_FOLDS = 3
MAX_SCANS = 50_000
_HEAD_WIDTH = 32
_BESIDE_LINEAR_PATH = {"learning_rate": 0.015, "sparsity": 0.5}
_PLAIN = {"learning_rate": 0.002, "sparsity": 0.0}
# Held-out log-likelihood, in nats, that a part must add. Stopping at its best epoch gains a network several by chance.
_MIN_FOCUS_GAIN = 4.0
_MIN_NETWORK_GAIN = 8.0
# Graph entries that a network may read, in all, while its held-out loss does not improve.
_PATIENCE_IN_ENTRIES = 2.5e7
_OVERHEAD_IN_ENTRIES = 400


class TrainedNetworks(NamedTuple):
    networks: list[ChannelNetwork]
    held_out: np.ndarray
    history: list[dict[str, float]]


class Round(NamedTuple):
    """What one training leaves for the next round of the task-aware loop."""

    networks: list[ChannelNetwork]
    ridge: LinearPath | None = None
    # A classifier without each inner fold, and last the one from all scans.
    models: Sequence[GraphClassifier] = ()


class SignedGCNClassifier(NetworkClassifier):
    """Classify graphs with a signed graph convolutional network and a regularised linear path.

    The linear path is a ridge regression on all edges and node features, with a penalty for each channel that
    the labels choose. A network for each of three inner folds then learns what that path leaves. Held-out scores
    decide the networks' weight, which is zero unless they clearly help, and calibrate the probabilities.

    `X` is the ``"graph"`` output of a connectivity transformer, or a stack of shape (n_scans, n_regions, n_regions),
    whose rows then serve as node features.

    Parameters
    ----------
    linear_path : bool, default=True
        False gives the paper's plain network.
    network : bool, default=True
        False gives the linear path alone.
    negative_edges : bool, default=True
        Whether the graph layers pass messages along negative edges.
    compress_channels : bool or "auto", default="auto"
        Whether the network learns a blend of the edge channels, whose rows are also its node features, or takes
        their sum and the given features. "auto" learns one for more than two edge channels.
    n_layers : int, default=1
        Graph layers. The affinity paper has three.
    width : int, default=8
        Features of a node in each layer.
    dropout : float, default=0.2
        Share of the embedding that training drops.
    sparsity : float or "auto", default="auto"
        Weight of a group lasso on the nodes and node features that the network reads, over the root of the number
        of scans. It lets the network find an interaction of a few edges among many. "auto" is 0.5 beside the
        linear path, and 0 for the plain network, which must learn the broad effects too.
    max_epochs : int, default=200
    patience : int or "auto", default="auto"
        Epochs without a lower held-out loss after which a network stops. "auto" waits an epoch for every four
        scans, but less, down to 3, where epochs are costly; and three times as long without the linear path.
    batch_size : int, default=32
    learning_rate : float or "auto", default="auto"
        "auto" is 0.015 beside the linear path, and 0.002 for the plain network.
    weight_decay : float, default=0.01
    class_weight : dict, "balanced" or None, default=None
    n_jobs : int, optional
        Inner folds to train at once.
    device : str, default="cpu"
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_weight_ : float
        The networks' weight in the logits.
    history_ : list of dict
        ``fold``, ``epoch``, ``train_loss`` and ``valid_loss`` for each epoch of each network.

    Examples
    --------
    >>> from skconn import FunctionalConnectivity
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=8, random_state=0)
    >>> graphs = FunctionalConnectivity("tangent").fit_transform(cohort.scans)
    >>> SignedGCNClassifier(random_state=0).fit(graphs, cohort.labels).predict_proba(graphs).shape
    (30, 2)
    """

    _parameter_constraints = {
        **NetworkClassifier._parameter_constraints,
        **shared("n_jobs"),
        "linear_path": ["boolean"],
        "network": ["boolean"],
        "negative_edges": ["boolean"],
        "compress_channels": ["boolean", StrOptions({"auto"})],
        "n_layers": POSITIVE_COUNT,
        "width": POSITIVE_COUNT,
        "dropout": FRACTION,
        "sparsity": [*NON_NEGATIVE, StrOptions({"auto"})],
        "learning_rate": [*POSITIVE, StrOptions({"auto"})],
        "patience": [*POSITIVE_COUNT, StrOptions({"auto"})],
    }
    n_channels_in_: int
    n_features_in_: int

    def __init__(
        self,
        *,
        linear_path: bool = True,
        network: bool = True,
        negative_edges: bool = True,
        compress_channels: bool | str = "auto",
        n_layers: int = 1,
        width: int = 8,
        dropout: float = 0.2,
        sparsity: float | str = "auto",
        max_epochs: int = 200,
        patience: int | str = "auto",
        batch_size: int = 32,
        learning_rate: Any = "auto",
        weight_decay: float = 0.01,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.linear_path = linear_path
        self.network = network
        self.negative_edges = negative_edges
        self.compress_channels = compress_channels
        self.n_layers = n_layers
        self.width = width
        self.dropout = dropout
        self.sparsity = sparsity
        self.max_epochs = max_epochs
        self.patience = patience
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def attribute(self, X: ArrayLike) -> np.ndarray:
        """Return what each entry of each graph adds to the log-odds of each class.

        That is the gradient times the entry's distance from the training mean, which is exact for the linear path.

        Returns
        -------
        attributions : ndarray of shape (n_scans, n_classes, n_channels, n_regions, n_regions)
        """
        check_is_fitted(self, "weights_")
        module = self._module()
        graphs = to_tensor(as_stack(X, self, reset=False), self.device).requires_grad_()
        logits = module(*graphs.unbind(1))
        others = logits[:, None] + (1 - torch.eye(len(self.classes_), device=graphs.device)).log()
        log_odds = (logits - others.logsumexp(dim=-1)).sum(dim=0)
        gradients = [torch.autograd.grad(total, graphs, retain_graph=True)[0] for total in log_odds]
        deviations = graphs.detach() - module.get_buffer("mean_graph").float()
        return (torch.stack(gradients, dim=1) * deviations[:, None]).cpu().numpy()

    def _validate_params(self) -> None:
        super()._validate_params()
        if not (self.linear_path or self.network):
            raise ValueError("linear_path and network are both False, which leaves no model. Set one to True.")

    def _batches(self, X: Any, *, reset: bool) -> GraphStack:
        return GraphStack.from_array(as_stack(X, self, reset=reset), check_device(self.device))

    def _fit(self, batches: Any, labels: Targets, rng: np.random.RandomState) -> None:
        if not labels.weights.all():
            weighted = np.flatnonzero(labels.weights)
            batches, labels = batches.subset(weighted), labels.subset(weighted)
        self._fit_round(batches, labels, inner_folds(labels.strata, labels.subjects, N_FOLDS, rng), rng, Round([]))

    def _fit_round(
        self,
        graphs: GraphStack,
        labels: Targets,
        folds: list[Fold],
        rng: np.random.RandomState,
        previous: Round,
        focus: bool = False,
    ) -> Round:
        """Fit, starting from the previous round's networks and, with `focus`, from its penalties too."""
        if len(graphs) > MAX_SCANS:
            raise ValueError(f"Got {len(graphs)} scans; the limit is {MAX_SCANS}. Fit on a sample of them.")
        paths = [fit_ridge(graphs, labels, folds)] if self.linear_path else []
        if focus and previous.ridge is not None:
            paths.append(fit_focused(graphs, labels, folds, previous.ridge))
        scores = [path.held_out for path in paths]
        min_gains = [_MIN_FOCUS_GAIN] * (len(paths) - 1)

        networks: list[ChannelNetwork] = []
        self.history_: list[dict[str, float]] = []
        if self.network:
            offsets = fit_blend(scores, labels, min_gains).logits(scores) if paths else 0 * labels.values
            networks, held_out, self.history_ = self._train_networks(
                graphs, labels, folds, rng, previous.networks, offsets
            )
            scores.append(held_out)
            min_gains += [_MIN_NETWORK_GAIN] * bool(paths)

        blend = fit_blend(scores, labels, min_gains)
        members = [*(networks[fold : fold + 1] for fold in range(len(folds))), networks]
        models = [self._assemble(graphs, paths, index, member, blend) for index, member in enumerate(members)]
        self.weights_ = weights_of(models[-1])
        self.network_weight_ = models[-1].network_weight.item()
        return Round(networks, paths[0] if paths else None, models)

    def _train_networks(
        self,
        graphs: GraphStack,
        labels: Targets,
        folds: list[Fold],
        rng: np.random.RandomState,
        starts: list[ChannelNetwork],
        offsets: np.ndarray,
    ) -> TrainedNetworks:
        """Train a network a fold to add to the `offsets`, and return them with their held-out scores."""
        generators = [make_generator(rng) for _ in folds]
        mean_graph = graphs.mean()
        if not self._compresses:
            graphs = graphs.with_edges_summed()
        residuals = _WithOffsets(graphs, to_tensor(offsets, self.device))
        self._n_scans = len(graphs)

        def train_fold(index: int) -> tuple[ChannelNetwork, list[dict[str, float]], np.ndarray]:
            fold, generator = folds[index], generators[index]
            with one_torch_thread():
                network = deepcopy(starts[index]) if starts else initialize(self._network, generator, self.device)
                network.requires_grad_().mean_graph.copy_(mean_graph)
                history = self._train(_Residual(network), residuals, labels, generator, *fold)
                return network, history, self._logits(network, graphs, fold.test)

        results = thread_map(train_fold, range(len(folds)), n_jobs=self.n_jobs)
        held_out = np.zeros_like(offsets)
        networks, histories, scores = zip(*results, strict=True)
        held_out[np.concatenate([fold.test for fold in folds])] = np.concatenate(scores)
        history = [{"fold": index, **row} for index, rows in enumerate(histories) for row in rows]
        return TrainedNetworks(list(networks), held_out, history)

    def _assemble(
        self, graphs: GraphStack, paths: list[LinearPath], index: int, networks: list[ChannelNetwork], blend: Blend
    ) -> GraphClassifier:
        model = GraphClassifier(networks, *self._sizes()).to(self.device).eval().requires_grad_(False)
        model.mean_graph.copy_(graphs.mean())
        model.intercept += to_tensor(blend.intercept, self.device)
        for weight, path in zip(blend.weights, paths, strict=False):
            model.coef += weight * path.coefs[index]
            model.intercept += weight * path.intercepts[index]
        model.network_weight += blend.weights[len(paths) :].sum()
        return model

    def _sizes(self) -> tuple[int, int, int]:
        return len(self.classes_), self.n_channels_in_, self.n_features_in_

    def _build(self) -> GraphClassifier:
        return GraphClassifier([self._network() for _ in range(N_FOLDS * self.network)], *self._sizes())

    def _module(self) -> nn.Module:
        # In single precision, rounding would depend on a scan's place in its batch.
        return super()._module().double()

    def _network(self) -> ChannelNetwork:
        n_classes, n_channels, n_regions = self._sizes()
        widths = (self.width,) * self.n_layers
        gcn = SignedGCN(n_regions, n_classes, widths, _HEAD_WIDTH, self.dropout, self.negative_edges)
        return ChannelNetwork(gcn, n_channels, n_regions, self._compresses)

    @property
    def _compresses(self) -> bool:
        return self.n_channels_in_ > 3 if self.compress_channels == "auto" else bool(self.compress_channels)

    def _setting(self, name: str) -> float:
        value = getattr(self, name)
        return (_BESIDE_LINEAR_PATH if self.linear_path else _PLAIN)[name] if value == "auto" else value

    def _loss(self, module: Any, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        penalty = self._setting("sparsity") * self._n_scans**-0.5 * module.network.gcn.group_lasso()
        return super()._loss(module, inputs, targets) + penalty

    def _recipe(self) -> Recipe:
        patience = self.patience
        if isinstance(patience, str):
            affordable = _PATIENCE_IN_ENTRIES / (self._n_scans * (self.n_features_in_**2 + _OVERHEAD_IN_ENTRIES))
            patience = max(3, int(min(affordable, self._n_scans / 4))) * (1 if self.linear_path else 3)
        return Recipe(self.max_epochs, self.batch_size, self._setting("learning_rate"), self.weight_decay, patience)


class _WithOffsets:
    def __init__(self, graphs: GraphStack, offsets: Tensor) -> None:
        self.graphs = graphs
        self.offsets = offsets

    def __len__(self) -> int:
        return len(self.graphs)

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]:
        return self.offsets[scans], *self.graphs[scans]


class _Residual(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, offsets: Tensor, *channels: Tensor) -> Tensor:
        return offsets + self.network(*channels)
