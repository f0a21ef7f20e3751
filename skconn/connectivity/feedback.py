"""Directed connectivity with loops."""

from typing import Any

from skconn.connectivity.structural import StructuralConnectivity
from skconn.data.scans import Scan
from skconn.numerics.frames import Frames
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort
from skconn.numerics.svar.families import edges_of
from skconn.numerics.svar.feedback import learn_feedback


class FeedbackConnectivity(StructuralConnectivity):
    """Directed graphs of regions that may have loops and two-way links, with lagged weights.

    Each standardised scan is modelled as ``x[t] = x[t] @ A + x[t-1] @ A_1 + ... + x[t-p] @ A_p + noise``. Entry
    ``[i, j]`` means that region i drives region j. `fit` learns which entries the cohort has, from the sparsity of its
    covariance and the skew and tails of its residuals, and each scan gets its own weights on them. Signals that many
    regions share, such as the global signal, are found and kept out of both.

    Parameters
    ----------
    n_lags : int, default=1
        The number of past frames, p. ``n_regions * (n_lags + 1)`` may be at most 10,000.
    penalty : float, default=1.0
        Multiplies the least square of an edge's weight, which follows from the data. Larger values give sparser graphs.
    shrinkage : float, default=1.0
        Multiplies the ridge on each scan's weights, which follows from the data. At 0 they maximise the likelihood.
    node_features : {"tangent", "correlation"}, default="tangent"
        What fills the last channel of the graph output.
    amplitudes : bool, default=True
        Whether graphs with tangent node features also carry the regions' relative amplitudes, for prediction.
    output : {"graph", "matrix", "vector"}, default="graph"
        - "graph": ``(n_scans, 3, n_regions, n_regions)``: ``A``, the lagged weights summed over lags, node features.
        - "matrix": ``(n_scans, n_regions, n_regions)``: ``A``.
        - "vector": ``(n_scans, n_features)``: each contemporaneous and lagged weight that the structure allows.
    memory : str, path or joblib.Memory, optional
        Where to cache graphs, keyed on the scans and the parameters.
    n_jobs : int, optional
        The number of scans to work on at once.
    device : str, default="cpu"
        The torch device of each scan's moments and node features.
    random_state : int, RandomState or None, default=None
        Seeds `edge_stability`. The graphs themselves involve no chance.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    edges_ : ndarray of shape (n_regions, n_regions)
        The arrows of the cohort's graph, as booleans. A two-way link is two arrows.
    decided_ : ndarray of shape (n_regions, n_regions)
        The arrows that beat their rivals: the reverse alone, a common cause and, for a one-way arrow, a two-way link.
    converged_ : bool
        Whether the solver reached its stopping rule on the cohort.
    common_loadings_, parents_, weight_state_, reference_, neighbours_, n_features_in_, feature_names_in_
        As in `SVARDagConnectivity`.

    See Also
    --------
    SVARDagConnectivity : The same model without loops, which is faster.
    skconn.inspection.compare_groups : Test the edges.

    References
    ----------
    Yu et al. (2022). Learning task-aware effective brain connectivity for fMRI analysis with graph neural networks.
    IEEE Big Data.

    Sanchez-Romero et al. (2019). Estimating feedforward and feedback effective connections from fMRI time series.
    Network Neuroscience 3.

    Examples
    --------
    >>> from skconn import FeedbackConnectivity
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=20, n_regions=10, loops=0.3, random_state=0)
    >>> model = FeedbackConnectivity(output="matrix").fit(cohort.scans)
    >>> model.transform(cohort.scans).shape
    (20, 10, 10)
    >>> bool((model.edges_ & model.edges_.T).any())
    True
    """

    def __init__(
        self,
        n_lags: int = 1,
        *,
        penalty: float = 1.0,
        shrinkage: float = 1.0,
        node_features: str = "tangent",
        amplitudes: bool = True,
        output: str = "graph",
        memory: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_lags = n_lags
        self.penalty = penalty
        self.shrinkage = shrinkage
        self.node_features = node_features
        self.amplitudes = amplitudes
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> dict[int, Frames]:
        sample = super()._fit(scans)
        self.edges_ = edges_of(self.parents_)
        return sample

    def _learn(self, cohort: PooledCohort) -> CohortGraph:
        return learn_feedback(cohort, self.penalty)
