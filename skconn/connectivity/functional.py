"""Undirected functional connectivity."""

from typing import Any

import numpy as np

from skconn._utils.parallel import parallel_map
from skconn._utils.params import StrOptions
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.blocks import Layout
from skconn.data.scans import Matrix, Scan
from skconn.numerics.covariance import correlation, ledoit_wolf_covariance, live_mean, partial_correlation, partial_of
from skconn.numerics.frames import Frames, sample_frames
from skconn.numerics.geometric_mean import geometric_whitening
from skconn.numerics.length import halving_sample
from skconn.numerics.tangent import (
    TangentSpace,
    displacement,
    fit_reference,
    matrix_reference,
    shrink_correlations,
)


class FunctionalConnectivity(ConnectivityTransformer):
    """Undirected connectivity between regions.

    It also takes correlation matrices, as `Graphs` from `as_graphs` or `skconn.io.load_cohort`. Their frames are
    unknown, so all are shrunk toward the identity by one amount, which grows with the number of regions.

    Parameters
    ----------
    kind : {"correlation", "partial correlation", "tangent", "robust tangent", "uniform"}, default="correlation"
        "correlation" is Pearson's. "partial correlation" and "tangent" are nilearn's, from Ledoit-Wolf covariances;
        as there, "tangent" depends on the signals' units. "robust tangent" z-scores regions, weights frames against
        spikes, shrinks more where frames are correlated, takes the arithmetic mean as its reference, and removes the
        bias of a scan's length.
        "uniform" joins all regions with weight 1.
    output : {"graph", "matrix", "vector"}, default="graph"
        A graph has the matrix as its edges. Its node features are the same matrix, or Pearson's for
        "partial correlation" and "uniform". A vector is the matrix above its diagonal.
    n_jobs : int, optional
        Scans to work on at once.
    verbose : int, default=0
        Show a progress bar.

    See Also
    --------
    SVARDagConnectivity : Directed graphs, with the robust tangent as their node features.
    skconn.baselines.GeometricTangent : nilearn's tangent vector, entry for entry.

    References
    ----------
    Varoquaux et al. (2010). Detection of brain functional-connectivity difference in post-stroke patients using
    group-level covariance modeling. MICCAI.

    Examples
    --------
    >>> scans = np.random.default_rng(0).standard_normal((6, 50, 4))
    >>> FunctionalConnectivity("tangent", output="matrix").fit(scans).transform(scans[:1]).shape
    (1, 4, 4)
    """

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        "kind": [StrOptions({"correlation", "partial correlation", "tangent", "robust tangent", "uniform"})],
    }

    _takes_matrices = True

    def __init__(
        self, kind: str = "correlation", *, output: str = "graph", n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.kind = kind
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> None:
        cohort = [scan.signals for scan in scans]
        self.reference_: dict[str, Any] = {}
        if self.kind == "robust tangent" and self.saw_matrices_:
            mean = live_mean((scan.signals, scan.live) for scan in scans)
            self.reference_ = matrix_reference(mean, np.array([scan.live for scan in scans]))
        elif self.kind == "robust tangent":
            sample = list(sample_frames(cohort).values())
            self.reference_ = fit_reference(sample, halving_sample(sample))
        elif self.kind == "tangent":
            covariances = list(parallel_map(shrunk_covariance, scans, n_jobs=self.n_jobs))
            self.reference_ = {"whitening": geometric_whitening(covariances, self.n_jobs)}

    def _layouts(self) -> dict[str, Layout]:
        layout = Layout.triangle(self.n_features_in_, diagonal=self.output != "vector")
        return dict.fromkeys(["edges", "nodes"] if self.output == "graph" else ["edges"], layout)

    def _traits(self) -> dict[str, Any]:
        return {"follows_frames": self.kind in ("tangent", "partial correlation")}  # through Ledoit-Wolf's shrinkage

    def _connect(self, scan: Scan) -> dict[str, np.ndarray]:
        live = scan.live
        matrix = self._matrix(scan, live) * np.outer(live, live)
        has_own_nodes = self.output == "graph" and self.kind in ("uniform", "partial correlation")
        return {"edges": matrix, "nodes": _correlation(scan) if has_own_nodes else matrix}

    def _matrix(self, scan: Scan, live: np.ndarray) -> np.ndarray:
        match self.kind, scan:
            case "correlation", _:
                return _correlation(scan)
            case "partial correlation", Matrix():
                return partial_of(shrunk_covariance(scan)[np.ix_(live, live)], live)
            case "partial correlation", _:
                return partial_correlation(scan.signals)
            case "tangent", _:
                return displacement(self.reference_["whitening"], shrunk_covariance(scan))
            case "robust tangent", Matrix():
                return TangentSpace(self.reference_).embed_matrix(shrunk_covariance(scan), live)
            case "robust tangent", _:
                return TangentSpace(self.reference_).embed(Frames(scan.signals))
        return np.ones((self.n_features_in_, self.n_features_in_))


def shrunk_covariance(scan: Scan) -> np.ndarray:
    """Return a scan's Ledoit-Wolf covariance, or what stands for it where only its correlations are known."""
    return (shrink_correlations if isinstance(scan, Matrix) else ledoit_wolf_covariance)(scan.signals)


def _correlation(scan: Scan) -> np.ndarray:
    return scan.signals if isinstance(scan, Matrix) else correlation(scan.signals)
