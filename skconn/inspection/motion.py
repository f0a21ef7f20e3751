"""How edges follow head motion."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import Bunch

from skconn.data.covariates import as_numbers, covariate_table, is_motion
from skconn.data.graph_checks import check_graphs
from skconn.inspection.design import Design, check_targets
from skconn.inspection.edges import ENDS, check_channels, list_edges, read_edges
from skconn.inspection.permutation import Nuisance, measure_effects, remove_nuisance
from skconn.inspection.regions import carried
from skconn.numerics.covariance import critical_correlation


def qc_fc(graphs: ArrayLike, motion: str | ArrayLike | None = None, *, channel: int = 0) -> Bunch:
    """Correlate every edge with head motion across subjects, adjusting for nothing.

    Compare the results before and after confounds are removed. A regression on motion leaves correlations of zero in
    the scans that it was fitted on, so fit it on some subjects and measure on the others.

    Parameters
    ----------
    graphs : Graphs, or array of shape (n_scans, [n_channels,] n_regions, n_regions)
    motion : str or array-like of shape (n_scans,), optional
        A covariate's name, or values. By default the first covariate named like ``motion`` or ``mean_fd``. Scans with
        NaN are left out, and a subject's scans are averaged.
    channel : int

    Returns
    -------
    Bunch
        - ``correlations``: Pearson's r of each edge that varies.
        - ``median``: the median of their magnitudes.
        - ``share_significant``: the share with an uncorrected p below 0.05; about 0.05 where motion has no effect.
        - ``distance_dependence``: their rank correlation with the edges' lengths, or NaN without positions. Motion
          raises short edges more than long ones, which makes it negative.

    See Also
    --------
    associate_edges : A corrected test of each edge against motion, within sites.
    skconn.plotting.MotionDisplay : These results as a figure.

    References
    ----------
    Ciric et al. (2017). Benchmarking of participant-level confound regression strategies for the control of motion
    artifact in studies of functional connectivity. NeuroImage 154, 174-187.

    Examples
    --------
    >>> motion = np.random.default_rng(0).random(50)
    >>> qc_fc(np.random.default_rng(1).normal(size=(50, 6, 6)) + 9 * motion[:, None, None], motion).share_significant
    1.0
    """
    checked = check_graphs(graphs)
    if motion is None and (motion := next(filter(is_motion, covariate_table(checked.scans)), None)) is None:
        raise ValueError("The graphs' scans carry no covariate named like motion or mean_fd. Pass motion.")
    if isinstance(motion, str):
        motion = as_numbers(covariate_table(checked.scans, motion)[motion])
    targets = check_targets(motion, checked.scans, None, are_numbers=True, X=checked)
    design = Design.of_subjects(targets)
    edges = list_edges(checked, check_channels([channel], checked))
    varies, weights = read_edges(checked, edges, checked.live)

    residuals, mean = design.average(weights), Nuisance(design.blocks, np.empty((len(design.blocks), 0)))
    remove_nuisance(residuals, mean)
    effects = measure_effects(design.average(targets.values), residuals, mean, design)
    is_known = np.abs(effects.correlation[0]) > 0
    if not is_known.any():
        raise ValueError("No edge varies between subjects, so none can follow motion.")
    r, freedom = effects.correlation[0, is_known], effects.n_subjects[0, is_known] - 2
    dependence = np.nan
    if (positions := carried(checked.scans, "positions")) is not None:
        sources, ends = positions[edges[ENDS].to_numpy()[varies][is_known].T]
        dependence = stats.spearmanr(r, np.linalg.norm(sources - ends, axis=1)).statistic
    return Bunch(
        correlations=r,
        median=float(np.median(np.abs(r))),
        share_significant=float(np.mean(np.abs(r) > critical_correlation(0.05, freedom))),
        distance_dependence=float(dependence),
    )
