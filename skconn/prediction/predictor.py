"""A fitted map from graphs to scores: logits of classes, or numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skconn.data.blocks import Block, Layout
from skconn.data.covariates import Encoding, covariate_table, name_sites
from skconn.data.graphs import NODE_VIEWS, Graphs
from skconn.data.scans import Record

FRAME_COUNTS = ["1 / usable frames", "share of censored frames"]


@dataclass(eq=False)
class Predictor:
    """A linear map of every block, plus the weighted mean of any networks. It holds only arrays and built-in types."""

    channels: list[str]
    coefs: dict[str, np.ndarray]  # of each block, (n_columns, ...)
    means: dict[str, np.ndarray]  # of each block in training
    intercept: np.ndarray
    # The fields of an `Encoding`, for the blocks that are made of the scans' covariates.
    encodings: dict[str, dict[str, Any]] = field(default_factory=dict)
    # For each `kind` of network: its `architecture`, the names of its `inputs`, the `weights` of its scores, and
    # for each of the `networks` its state and its `prototypes`, which are each class's mean embedding.
    ensembles: list[dict[str, Any]] = field(default_factory=list)
    imputes: bool = True  # whether a dead region's entries count as the training mean, or else as zero
    mean_scores: np.ndarray | None = None
    scales: np.ndarray | float = 1.0  # the standard deviation of each number in training
    site_offsets: dict[str, np.ndarray] = field(default_factory=dict)
    patchy: np.ndarray | None = None  # the regions that networks do not read; see `without_regions`
    confound_range: np.ndarray | None = None  # in training; slopes from a narrow range say nothing beyond it

    def complete(self, graphs: Graphs) -> Graphs:
        """Return graphs with the covariates' blocks added, under the names of training, and with nothing missing."""
        given = graphs.blocks
        blocks = {name: given[own] for name, own in zip(self.channels, graphs.channels, strict=True)}
        blocks |= {name: given[name] for name in self.coefs if name in given and name not in blocks}
        if self.imputes:
            blocks = {name: block.filled(self.means[name]) for name, block in blocks.items()}
        blocks |= {name: covariate_block(graphs, Encoding(**fields)) for name, fields in self.encodings.items()}
        if self.confound_range is not None:
            blocks["confounds"].values.clip(*self.confound_range, out=blocks["confounds"].values)
        return Graphs(blocks, graphs.scans, self.channels, **graphs.traits)

    def scores(self, graphs: Graphs, device: str = "cpu") -> np.ndarray:
        """Return the scores of `complete` graphs. A block that they lack counts as its training mean."""
        scores, blocks = np.tile(self.intercept.astype(float), (len(graphs), 1)), graphs.blocks
        for name, coef in self.coefs.items():
            if name in blocks:  # row by row, so that rounding does not depend on the other scans
                scores += np.vecdot(blocks[name].layout.fold(coef), blocks[name].values[:, np.newaxis])
            else:
                scores += np.tensordot(coef, self.means[name], coef.ndim - 1)
        for ensemble in self._built(device):
            scores += ensemble.scores(without_regions(graphs, self.patchy, self.means))
        if self.site_offsets:
            scores -= [self.site_offsets.get(site, 0 * self.intercept) for site in sites_of(graphs)]
        return scores

    def gradients(
        self, graphs: Graphs, slopes: np.ndarray, device: str = "cpu", pull: Any = None
    ) -> dict[str, np.ndarray]:
        """Return a loss's gradient in each channel and view of the nodes, given its `slopes` in each scan's scores.

        `pull` holds each scan's class and the weight of its contrastive loss, where that is part of the loss.
        """
        names = [*self.channels, *(name for name in NODE_VIEWS if name in self.coefs)]
        gradients = {name: np.tensordot(slopes.astype(np.float32), self.coefs[name], 1) for name in names}
        for ensemble in self._built(device):
            read = without_regions(graphs, self.patchy, self.means)
            for name, gradient in ensemble.gradients(read, slopes, pull).items():
                if self.patchy is not None:
                    gradient *= np.outer(~self.patchy, ~self.patchy) if gradient.ndim == 3 else ~self.patchy
                gradients[name] += gradient
        return gradients

    def _built(self, device: str) -> Iterator[Any]:
        """Build the networks. Only then does torch load."""
        for stored in self.ensembles:
            from skconn.prediction.ensemble import Ensemble

            yield Ensemble(stored, self.means, device)


def without_regions(graphs: Graphs, regions: np.ndarray | None, means: dict[str, np.ndarray]) -> Graphs:
    """Return graphs with some regions' entries at their means.

    A dead region's are, which no linear model can tell from chance. A network can, and would learn who lacks it.
    """
    if regions is None:
        return graphs
    live, blocks = np.tile(~regions, (len(graphs), 1)), graphs.blocks
    names = blocks.keys() & {*graphs.channels, *NODE_VIEWS}
    return graphs.with_blocks({name: replace(blocks[name], live=live).filled(means[name]) for name in names})


def with_frame_counts(scans: list[Record], names: list[str]) -> list[Record]:
    """Return records that carry the `FRAME_COUNTS` as covariates, if those are among the names."""

    def counts(scan: Record) -> tuple:
        return (
            (1 / scan.n_usable, 1 - scan.n_usable / scan.n_frames) if scan.n_usable and scan.n_frames else (None, None)
        )

    if FRAME_COUNTS[0] not in names:
        return scans
    return [replace(s, covariates={**s.covariates, **dict(zip(FRAME_COUNTS, counts(s), strict=True))}) for s in scans]


def covariate_block(graphs: Graphs, encoding: Encoding) -> Block:
    table = encoding.encode(with_frame_counts(graphs.scans, encoding.names)).astype(np.float32)
    return Block(table, Layout.dense(table.shape[1]))


def sites_of(graphs: Graphs) -> list[str]:
    """Return each scan's site, or "" where the scans name none."""
    sites = name_sites(covariate_table(graphs.scans))
    return [""] * len(graphs) if sites is None else list(map(str, sites))
