"""Labelled cohorts with known graphs."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.fft import next_fast_len
from sklearn.utils import Bunch, check_random_state

from skconn._utils.params import COUNT, NON_NEGATIVE, POSITIVE_COUNT, Interval, StrOptions, shared, validate_params
from skconn.data.scans import MAX_REGIONS, Scan
from skconn.datasets.bold import TR, Scanner
from skconn.datasets.process import Edges, add_loops, draw_process

SUBJECT_SD = 0.08
SITE_SD = 0.05
DEFAULT_EFFECT_EDGES = 5
MARGIN_FRAMES = 32
BRAIN_CENTRE_MM = (0, -18, 15)
BRAIN_RADII_MM = (62, 80, 55)


@validate_params(
    {
        "n_scans": POSITIVE_COUNT,
        "n_regions": [Interval(Integral, 2, MAX_REGIONS, closed="both")],
        "n_frames": POSITIVE_COUNT,
        "n_lags": COUNT,
        "n_classes": POSITIVE_COUNT,
        "effect_size": NON_NEGATIVE,
        "n_effect_edges": [*COUNT, None],
        "standardize": ["boolean"],
        "effect": [StrOptions({"weight", "direction"})],
        "kind": [StrOptions({"svar", "bold"})],
        "loops": [Interval(Real, 0, 1, closed="both")],
        "common": NON_NEGATIVE,
        "n_sites": POSITIVE_COUNT,
        "scans_per_subject": POSITIVE_COUNT,
        "out": [np.ndarray, None],
        **shared("random_state"),
    },
    prefer_skip_nested_validation=True,
)
def make_cohort(
    n_scans: int = 100,
    n_regions: int = 20,
    n_frames: int = 150,
    *,
    n_lags: int = 1,
    n_classes: int = 2,
    effect_size: float = 1.5,
    n_effect_edges: int | None = None,
    effect: str = "weight",
    kind: str = "svar",
    loops: float = 0.0,
    common: float = 0.0,
    n_sites: int = 1,
    scans_per_subject: int = 1,
    standardize: bool = True,
    out: np.ndarray | None = None,
    random_state: Any = None,
) -> Bunch:
    """Simulate a labelled cohort whose graphs are known.

    All scans share one sparse structural vector autoregression (SVAR). Its DAG has 1.5 edges a region, and the
    weights between regions vary from subject to subject with a standard deviation of 0.08. Classes are balanced,
    within each site too.

    Parameters
    ----------
    n_scans, n_regions, n_frames : int
        The cohort's size.
    n_lags : int
        The longest lag. From 1 up, each region follows its own last frame, and one lagged edge is drawn for every
        two regions.
    n_classes : int
        The labels run from 0 to ``n_classes - 1``.
    effect_size : float
        How much stronger the effect edges are in each class than in the one before, in standard deviations between
        subjects (Cohen's d of the true weights). At 0 the labels are noise.
    n_effect_edges : int, optional
        How many edges of the DAG differ between classes. By default 5, or all if there are fewer.
    effect : {"weight", "direction"}
        With ``"direction"``, class 1 is class 0 run backwards in time, so the two have equal covariances.
        `effect_size` and `n_effect_edges` then play no part.
    kind : {"svar", "bold"}
        ``"svar"`` gives the process itself, with Gaussian innovations of unit variance. ``"bold"`` skews the
        innovations, and adds haemodynamic blur, scanner noise, a motion artefact and a 0.01-0.1 Hz band-pass.
    loops : float
        The share of the DAG's edges that also run backwards. Many loops get weaker weights, to keep the process stable.
    common : float
        The strength of a signal that all regions share, relative to their own. Regions load on it unequally, and at 0.6
        it makes them correlate about as real scans do without global signal regression.
    n_sites : int
        Each site shifts the weights and, for ``"bold"``, has its own noise level.
    scans_per_subject : int
        A subject's scans are consecutive, and share their weights, label and site.
    standardize : bool
        Z-score each region, since BOLD has no units and raw variances would give away both the causal order and
        the class. The weights that are returned describe the signals before this step.
    out : ndarray of shape (n_scans, n_frames, n_regions), optional
        A float array to write the signals into, such as a memory map. The scans are then views of it.
    random_state : int, RandomState or None
        The seed.

    Returns
    -------
    scans : list of Scan
        With region names, positions, TR, subject, and the covariates ``site``, ``age`` and ``motion``.
    labels, groups, sites : ndarray of shape (n_scans,)
        Each scan's class, subject and site.
    dags : ndarray of shape (n_classes, n_regions, n_regions)
        Each class's mean contemporaneous weights; ``[c, i, j]`` means that i drives j. With `loops`, it has cycles.
    lagged : ndarray of shape (n_classes, n_lags, n_regions, n_regions)
        The same for lags 1 and up. With ``effect="direction"``, both describe the process before it is reversed.
    effect_edges : ndarray of shape (n_effect_edges, 2)
        Source and target of the edges that differ. With ``effect="direction"``, the lagged edges between regions.
    region_names : list of str
        As in the scans.
    positions : ndarray of shape (n_regions, 3)
        Random points in a brain-sized ellipsoid, in MNI millimetres.

    Examples
    --------
    >>> cohort = make_cohort(n_scans=40, n_regions=10, random_state=0)
    >>> len(cohort.scans), cohort.scans[0].shape, cohort.dags.shape
    (40, (150, 10), (2, 10, 10))
    """
    if effect == "direction" and (n_classes != 2 or not n_lags):
        raise ValueError(f'effect="direction" needs n_classes=2 and n_lags >= 1; got {n_classes} and {n_lags}.')
    signals = _check_out(out, (n_scans, n_frames, n_regions))
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))

    edges, weights = draw_process(n_regions, n_lags, rng)
    if loops:
        edges, weights = add_loops(edges, weights, loops, rng)
    loadings = common * rng.uniform(0.6, 1.4, n_regions) if common else None
    class_weights = np.tile(weights, (n_classes, 1))
    if effect == "weight":
        differing = _draw_effect_edges(edges, n_effect_edges, rng)
        steps = effect_size * SUBJECT_SD * np.sign(weights[differing])
        class_weights[:, differing] += np.outer(np.arange(n_classes), steps)
    else:
        differing = np.flatnonzero(edges.between_regions & (edges.lags > 0))
    site_shifts = SITE_SD * rng.standard_normal((n_sites, len(weights))) * edges.between_regions
    site_shifts -= site_shifts.mean(axis=0)
    site_noise = rng.uniform(0.1, 0.3, n_sites)

    names = [f"region_{index}" for index in range(n_regions)]
    positions = _draw_positions(n_regions, rng)
    groups = np.arange(n_scans) // scans_per_subject
    places = rng.permutation(groups[-1] + 1)[groups]
    labels, sites = places % n_classes, places // n_classes % n_sites
    n_simulated = next_fast_len(n_frames + 2 * MARGIN_FRAMES + n_lags, real=True)
    scanner = Scanner(n_simulated, n_regions, rng) if kind == "bold" else None

    scans = []
    for index, (subject, label, site) in enumerate(zip(groups, labels, sites, strict=True)):
        if index % scans_per_subject == 0:
            age = rng.uniform(18, 65)
            own_shift = SUBJECT_SD * rng.standard_normal(len(weights)) * edges.between_regions
            own_weights = class_weights[label] + site_shifts[site] + own_shift
        motion = rng.lognormal(np.log(0.12), 0.4)
        if scanner:
            activity = edges.run(own_weights, rng.standard_exponential((n_simulated, n_regions), np.float32) - 1)
        else:
            activity = edges.run(own_weights, rng.standard_normal((n_simulated, n_regions), np.float32))
        if loadings is not None:
            activity += _draw_common_signal(n_simulated, n_lags, rng) * loadings * activity.std(axis=0)
        run = scanner.record(activity, float(site_noise[site]), motion, rng) if scanner else activity
        run = run[-n_frames - MARGIN_FRAMES : -MARGIN_FRAMES]
        if standardize:
            run = (run - run.mean(axis=0)) / run.std(axis=0)
        signals[index] = run[::-1] if effect == "direction" and label else run
        covariates = {"site": f"site_{site}", "age": age, "motion": motion}
        scans.append(Scan(signals[index], names, positions, TR, f"sub-{subject:04d}", covariates))

    graphs = np.array([edges.to_dense(row, n_lags) for row in class_weights])
    return Bunch(
        scans=scans,
        labels=labels,
        groups=np.array([scan.subject for scan in scans]),
        sites=np.array([scan.covariates["site"] for scan in scans]),
        dags=graphs[:, 0],
        lagged=graphs[:, 1:],
        effect_edges=np.column_stack([edges.sources[differing], edges.targets[differing]]),
        region_names=names,
        positions=positions,
    )


def _check_out(out: np.ndarray | None, shape: tuple[int, int, int]) -> np.ndarray:
    if out is None:
        return np.empty(shape)
    if out.shape != shape or out.dtype.kind != "f":
        raise ValueError(f"out must be a float array of shape {shape}; got {out.dtype} of shape {out.shape}.")
    return out


def _draw_effect_edges(edges: Edges, count: int | None, rng: np.random.Generator) -> np.ndarray:
    in_dag = np.flatnonzero((edges.lags == 0) & ~edges.feedback)
    if count is not None and count > len(in_dag):
        raise ValueError(f"n_effect_edges is {count}, but the DAG has {len(in_dag)} edges. Lower it, or add regions.")
    return rng.permutation(in_dag)[: DEFAULT_EFFECT_EDGES if count is None else count]


def _draw_common_signal(n_frames: int, n_lags: int, rng: np.random.Generator) -> np.ndarray:
    """Return a column of unit variance, which is about as smooth as a region's own signal."""
    noise, carried = rng.standard_normal((n_frames + 1, 1)), 0.4 * bool(n_lags)
    return (noise[1:] + carried * noise[:-1]) / np.hypot(1, carried)


def _draw_positions(n_regions: int, rng: np.random.Generator) -> np.ndarray:
    directions = rng.standard_normal((n_regions, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return BRAIN_CENTRE_MM + BRAIN_RADII_MM * directions * rng.uniform(0.6, 1, (n_regions, 1))
