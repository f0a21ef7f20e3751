"""Connectivity that a network learns without labels, by rebuilding regions' signals from each other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from skconn._utils.parallel import parallel_map
from skconn._utils.params import COUNT, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, HasMethods, StrOptions, shared
from skconn.connectivity.affinity_prior import AlignedPrior
from skconn.connectivity.base import ConnectivityTransformer, Row
from skconn.data.blocks import Layout
from skconn.data.scans import Scan, Scans
from skconn.data.subjects import first_scans, subjects_of
from skconn.nn.affinity_base import AffinityNetwork, Regions, pretrain
from skconn.nn.affinity_paper import PaperAffinityNetwork
from skconn.nn.affinity_pooled import PooledAffinityNetwork
from skconn.nn.runtime import check_device, initialize, make_generator, one_torch_thread, restore, to_tensor, weights_of
from skconn.numerics.frames import MAX_SAMPLED, Frames, sample_frames
from skconn.numerics.length import fit_length_bias, halving_sample, in_eigenbasis, remove_length_bias
from skconn.numerics.signals import patchy_regions, standardize
from skconn.numerics.whitening import fit_whitener, whiten

NETWORKS: dict[str, type[AffinityNetwork]] = {"pooled": PooledAffinityNetwork, "paper": PaperAffinityNetwork}
# Summaries over all pairs of regions settle within this many scans.
N_SAMPLED = 12


class AffinityConnectivity(ConnectivityTransformer):
    """Affinities between all pairs of regions, from a network pretrained to rebuild each region from others.

    `fit` pretrains without labels, and `transform` runs the frozen network. The network has no weight that belongs
    to a region or a scan length, so it can serve another cohort and atlas through `pretrained`.

    Parameters
    ----------
    n_channels : int, default=16
        Affinities for each pair of regions.
    architecture : {"pooled", "paper"}, default="pooled"
        ``"pooled"`` multiplies two regions' embeddings and pools over time; its affinities are symmetric.
        ``"paper"`` is the network of Liu et al. (MICCAI 2024), whose affinities follow connectivity only loosely.
    prior : array-like or DataFrame of shape (n, n), optional
        Which regions are affiliated, such as `skconn.priors.aal_prior`. A DataFrame is matched by name to the scans'
        region names, or to the atlas regions of patches. Without names on both sides, the order is the columns'.
    prior_weight : float, default=0.1
        Weight of the prior's loss beside the reconstruction loss: the paper's α.
    pretrained : fitted AffinityConnectivity, optional
        Use this model's network unchanged. It stays fitted through `clone`. `fit` then learns only the new cohort's
        whitening and leading component, and ignores `n_channels`, `architecture`, the prior and the training settings.
    max_epochs : int, optional
        Epochs of 32 scans drawn at random, whatever the cohort's size. By default 3, and 60 for ``"paper"``.
        With 0, the network stays untrained.
    learning_rate : float, optional
        By default 0.05, and 0.002 for ``"paper"``.
    output : {"graph", "matrix", "vector"}, default="graph"
        ``"matrix"`` is the leading principal component of the channels. ``"graph"`` is the channels, then that matrix
        as node features. ``"vector"`` is every channel's edges.
    n_jobs : int, optional
        Scans transformed at once.
    device : str, default="cpu"
        The torch device that trains and runs the network.
    random_state : int, RandomState instance or None, default=None
        Seeds the initial weights, the held-out scans and the draws of pretraining.
    verbose : int, default=0
        Show progress bars.

    Attributes
    ----------
    weights_ : dict of ndarray
        The network's weights.
    architecture_ : str
    n_channels_ : int
        Those of the network in use, which may be the pretrained one.
    whitener_ : ndarray of shape (n_regions, n_regions), or None for ``"paper"``
        Partly whitens frames by the cohort's mean correlation before the network sees them.
    positions_ : ndarray of shape (n_regions, 3) or None
        The cohort's mean positions, which serve scans that have none. If None, positions are not used, because
        this cohort or the pretraining cohort had none.
    component_ : ndarray of shape (n_channels,)
        The channels' weights in the matrix output, signed so that it rises with correlation.
    length_bias_ : dict, or None for ``"paper"``
        How affinities change with a scan's sampling variance, which `transform` takes out.
    reconstruction_correlation_ : float
        Mean correlation of measured and rebuilt signals, in up to 12 subjects held out from pretraining.
        NaN for a cohort of one subject.
    history_ : list of dict
        The training loss in each epoch.
    n_features_in_ : int
        The number of regions.
    feature_names_in_ : ndarray of str
        Region names, where the scans have them.

    See Also
    --------
    RandomPatches : Scans from 4-D images, with no atlas.
    skconn.priors.aal_prior : A prior for the AAL atlas.

    References
    ----------
    Liu et al. (2024). Affinity learning based brain function representation for disease diagnosis. MICCAI.

    Examples
    --------
    >>> from skconn import AffinityConnectivity
    >>> from skconn.datasets import make_cohort
    >>> scans = make_cohort(n_scans=10, n_regions=12, random_state=0).scans
    >>> model = AffinityConnectivity(max_epochs=2, random_state=0).fit(scans)
    >>> model.transform(scans).shape
    (10, 17, 12, 12)

    The same network serves another atlas and scan length:

    >>> others = make_cohort(n_scans=6, n_regions=8, n_frames=90, random_state=1).scans
    >>> AffinityConnectivity(pretrained=model, output="matrix").fit_transform(others).shape
    (6, 8, 8)
    """

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        **shared("device", "random_state"),
        "n_channels": POSITIVE_COUNT,
        "architecture": [StrOptions(set(NETWORKS))],
        "prior": ["array-like", None],
        "prior_weight": NON_NEGATIVE,
        "pretrained": [HasMethods(["reconstruct"]), None],
        "max_epochs": [*COUNT, None],
        "learning_rate": [*POSITIVE, None],
    }

    def __init__(
        self,
        n_channels: int = 16,
        *,
        architecture: str = "pooled",
        prior: Any = None,
        prior_weight: float = 0.1,
        pretrained: AffinityConnectivity | None = None,
        max_epochs: int | None = None,
        learning_rate: float | None = None,
        output: str = "graph",
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_channels = n_channels
        self.architecture = architecture
        self.prior = prior
        self.prior_weight = prior_weight
        self.pretrained = pretrained
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.output = output
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def reconstruct(self, X: Scans) -> Bunch:
        """Rebuild each region's signal from other regions, through the affinities.

        The default network rebuilds each half of a scan from all other regions, with affinities from the other half.
        The paper's rebuilds a region from one reference, with an affinity that has seen the target.

        Returns
        -------
        measured, reconstructed : list of ndarray of shape (n_frames, n_regions)
            The signals that the network sees, after any whitening, and its reconstructions. Both are z-scores,
            with NaN in censored frames and dead regions.
        correlation : ndarray of shape (n_scans, n_regions)
            Pearson's correlation of the two, NaN for a dead region.
        """
        check_is_fitted(self)
        return self._reconstruct(self._check_scans(X, reset=False))

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.pretrained = self.pretrained
        return twin

    def _fit(self, scans: list[Scan]) -> dict[int, Frames]:
        check_device(self.device)
        self.bridges_gaps_ = getattr(self.pretrained, "bridges_gaps_", True)
        self.positions_ = _mean_positions(scans)
        sample = sample_frames([scan.signals for scan in scans])
        self.patchy_ = patchy_regions(np.array([frames.live for frames in sample.values()]))
        if self.pretrained is None:
            unseen = self._pretrain(scans, sample)
        else:
            self._adopt(self.pretrained)
        self._fit_whitener(sample.values())
        if self.pretrained is not None:
            unseen = self._reconstruct(_few(scans)).correlation
        self.reconstruction_correlation_ = float(np.nanmean(unseen)) if unseen.size else np.nan
        network = self._network()
        self.component_ = self._leading_component(_few(list(sample.values())), network)
        self.length_bias_ = None if self.whitener_ is None else self._fit_length_bias(sample, self.whitener_, network)
        return sample

    def _pretrain(self, scans: list[Scan], sample: dict[int, Frames]) -> np.ndarray:
        """Train a new network, and return the reconstruction correlations of the scans held out from it."""
        priors = None if self.prior is None else AlignedPrior(self.prior, scans)
        generator = make_generator(self.random_state)
        training, held_out = _hold_out(scans, generator)
        self.architecture_, self.n_channels_ = self.architecture, self.n_channels
        self._fit_whitener(sample.get(index) or scans[index].signals for index in training[:MAX_SAMPLED])

        def fetch(draw: int) -> tuple[Regions, Tensor | None]:
            index = training[draw]
            regions = self._regions(sample.get(index) or Frames(scans[index].signals), scans[index].positions)
            return regions, None if priors is None else to_tensor(priors[index], self.device)

        with one_torch_thread():
            network = initialize(self._build, generator, self.device)
        settings: dict[str, Any] = {"max_epochs": self.max_epochs, "learning_rate": self.learning_rate}
        recipe = replace(network.recipe, **{name: value for name, value in settings.items() if value is not None})
        self.history_ = pretrain(network, fetch, len(training), recipe, self.prior_weight, generator, self.verbose)
        self.weights_ = weights_of(network)
        return self._reconstruct([scans[index] for index in held_out]).correlation

    def _adopt(self, pretrained: AffinityConnectivity) -> None:
        if not hasattr(pretrained, "weights_"):
            raise NotFittedError(
                "pretrained must be a fitted AffinityConnectivity. Fit it first. A parameter grid clones its values, "
                "so there, wrap it in sklearn.frozen.FrozenEstimator."
            )
        self.architecture_, self.n_channels_ = pretrained.architecture_, pretrained.n_channels_
        self.weights_ = {name: array.copy() for name, array in pretrained.weights_.items()}
        self.history_ = list(pretrained.history_)
        if pretrained.positions_ is None:
            self.positions_ = None

    def _fit_whitener(self, cohort: Iterable[Frames | np.ndarray]) -> None:
        self.whitener_ = fit_whitener(cohort) if NETWORKS[self.architecture_].whitened else None

    def _leading_component(self, cohort: list[Frames], network: AffinityNetwork) -> np.ndarray:
        """Return the channels' first principal axis over all edges, from running moments."""
        edges, moments = self._edges(), np.zeros((self.n_channels_ + 2,) * 2)
        for frames in cohort:
            signals = whiten(frames, self.whitener_)
            correlations = edges.pack(signals.T @ signals / len(signals))
            columns = np.vstack(
                [self._affinities(frames, None, network, edges), correlations, np.ones(len(correlations))]
            )
            moments += columns @ columns.T
        scatter = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1]) / moments[-1, -1]
        axis = np.linalg.eigh(scatter[:-1, :-1])[1][:, -1]
        return (axis if axis @ scatter[-1, :-1] >= 0 else -axis).astype(np.float32)

    def _fit_length_bias(self, sample: dict[int, Frames], whitener: np.ndarray, network: AffinityNetwork) -> dict:
        """The context of a region is a regression on all others, which fits a short scan more closely."""
        edges, (values, vectors) = self._edges(), np.linalg.eigh(whitener)
        return fit_length_bias(
            lambda frames: (self._affinities(frames, None, network, edges), frames.variance),
            halving_sample(list(sample.values())),
            lambda slope, _: edges.pack(in_eigenbasis(edges.unpack(slope), values, vectors.astype(np.float32))),
        )

    def _layouts(self) -> dict[str, Layout]:
        edges = self._edges()
        if self.output == "vector":
            entries = edges.entries + self.n_features_in_**2 * np.arange(self.n_channels_)[:, np.newaxis]
            return {"affinities": Layout((self.n_channels_, *edges.shape), entries.ravel(), edges.symmetric)}
        channels = [f"channel {channel}" for channel in range(self.n_channels_)]
        return dict.fromkeys([*channels, "nodes"] if self.output == "graph" else ["edges"], edges)

    def _suffix(self, channel: int) -> str:
        return f" (channel {channel})"

    def _traits(self) -> dict[str, Any]:
        return {"follows_frames": self.length_bias_ is None}

    def _rows(self, scans: list[Scan], layouts: dict[str, Layout], reusable: Any) -> Iterator[Row]:
        edges = self._edges()

        def measure(frames: Frames, scan: Scan, network: AffinityNetwork) -> np.ndarray:
            affinities = self._affinities(frames, scan.positions, network, edges)
            return remove_length_bias(affinities, frames.variance, self.length_bias_, frames.gaps)

        def row(item: tuple[Scan, Frames | None], network: AffinityNetwork) -> Row:
            frames = item[1] or Frames(item[0].signals)
            # An affinity depends on all regions, so patchy ones enter only their own.
            affinities = measure(frames.without(self.patchy_), item[0], network)
            if (frames.live & self.patchy_).any():
                own = ~edges.among(~self.patchy_)
                affinities[:, own] = measure(frames, item[0], network)[:, own]
            if not frames.live.all():
                affinities *= edges.pack(np.outer(frames.live, frames.live))
            matrix = self.component_ @ affinities
            channels = {f"channel {channel}": values for channel, values in enumerate(affinities)}
            return channels | {"affinities": affinities.ravel(), "edges": matrix, "nodes": matrix}

        return self._map(row, [(scan, (reusable or {}).get(index)) for index, scan in enumerate(scans)], "Graphs")

    def _map(self, function: Callable, scans: list, description: str) -> Iterator:
        """Yield ``function(scan, network)``. Building a network takes milliseconds, so the scans share one."""
        with_network = partial(function, network=self._network())
        return parallel_map(with_network, scans, n_jobs=self.n_jobs, verbose=self.verbose, description=description)

    def _affinities(self, frames: Frames, positions: Any, network: AffinityNetwork, edges: Layout) -> np.ndarray:
        with one_torch_thread(), torch.inference_mode():
            entries = torch.as_tensor(edges.entries, device=self.device)
            return network.at(self._regions(frames, positions), entries).cpu().numpy()

    def _reconstruct(self, scans: list[Scan]) -> Bunch:
        results = list(self._map(self._rebuild, scans, "Reconstructions"))
        measured, reconstructed, correlation = ([result[part] for result in results] for part in range(3))
        return Bunch(measured=measured, reconstructed=reconstructed, correlation=np.array(correlation))

    def _rebuild(self, scan: Scan, network: AffinityNetwork) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        frames = Frames(scan.signals)
        measured, usable = whiten(frames, self.whitener_), frames.usable
        with one_torch_thread():
            rebuilt = network.reconstruct(self._regions(frames, scan.positions)).cpu().numpy()
        rebuilt = standardize(np.where(usable[:, np.newaxis], rebuilt, np.nan))[0]
        mask = np.where(np.outer(usable, frames.live), 1, np.nan)
        return measured * mask, rebuilt * mask, (measured * rebuilt * mask)[usable].mean(axis=0)

    def _build(self) -> AffinityNetwork:
        return NETWORKS[self.architecture_](self.n_channels_)

    def _network(self) -> AffinityNetwork:
        return restore(self._build, self.weights_, self.device)

    def _regions(self, frames: Frames, positions: np.ndarray | None) -> Regions:
        tensor = partial(to_tensor, device=self.device)
        place = None if self.positions_ is None else tensor((self.positions_ if positions is None else positions) / 100)
        signals = whiten(frames, self.whitener_)
        return Regions(tensor(signals), tensor(frames.usable), tensor(frames.live), place, self.bridges_gaps_)

    def _edges(self) -> Layout:
        if NETWORKS[self.architecture_].symmetric:
            return Layout.triangle(self.n_features_in_, diagonal=False)
        return Layout.where(~np.eye(self.n_features_in_, dtype=bool))


def _mean_positions(scans: list[Scan]) -> np.ndarray | None:
    positions = [scan.positions for scan in scans if scan.positions is not None]
    return np.mean(positions, axis=0) if positions else None


def _few(scans: list) -> list:
    return scans[:: -(-len(scans) // N_SAMPLED)]


def _hold_out(scans: list[Scan], generator: torch.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the training scans, and of one scan each of up to a fifth of the subjects."""
    subjects = subjects_of(scans)
    firsts = first_scans(subjects)
    n_subjects = len(firsts)
    held_out = torch.randperm(n_subjects, generator=generator)[: min(N_SAMPLED, -(-(n_subjects - 1) // 5))].numpy()
    return np.flatnonzero(~np.isin(subjects, held_out)), firsts[held_out]
