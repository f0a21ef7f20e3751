import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power, logm
from scipy.ndimage import gaussian_filter1d

from skconn import FunctionalConnectivity
from skconn.datasets import make_cohort

KINDS = ["correlation", "partial correlation", "tangent", "robust tangent", "uniform"]


@pytest.fixture
def scans():
    signals = np.array(make_cohort(6, 5, 60, random_state=0).scans, dtype=float)
    return (signals - signals.mean(axis=1, keepdims=True)) / signals.std(axis=1, keepdims=True)


def matrices(kind, scans):
    return FunctionalConnectivity(kind, output="matrix").fit_transform(scans)


def test_correlation_is_pearsons(scans):
    assert_allclose(matrices("correlation", scans), [np.corrcoef(scan.T) for scan in scans], atol=1e-12)


@pytest.mark.parametrize("kind", ["partial correlation", "tangent"])
def test_agrees_with_nilearn(scans, kind):
    assert_allclose(matrices(kind, scans), ConnectivityMeasure(kind=kind).fit_transform(list(scans)), atol=1e-5)


def test_robust_tangent_of_long_gaussian_scans_is_the_closed_form():
    correlations = np.array([[[1, r], [r, 1]] for r in (0.1, 0.7)])
    noise = np.random.default_rng(0).standard_normal((2, 100_000, 2))
    whitening = fractional_matrix_power(correlations.mean(axis=0), -0.5)
    expected = np.array([logm(matrix) for matrix in whitening @ correlations @ whitening])
    assert_allclose(matrices("robust tangent", noise @ np.linalg.cholesky(correlations).mT), expected, atol=0.04)


def test_robust_tangent_shrinks_smooth_scans_more(scans):
    smooth = gaussian_filter1d(scans, 2, axis=1)
    rough, filtered = (FunctionalConnectivity("robust tangent").fit(cohort).reference_ for cohort in (scans, smooth))
    assert filtered["shrinkage"] > 3 * rough["shrinkage"]


def test_a_spike_moves_the_robust_tangent_less_than_nilearns():
    scans = np.random.default_rng(0).standard_normal((8, 200, 40))
    spiked = scans[:1].copy()
    spiked[0, 50] = 5

    def shift(kind):
        model = FunctionalConnectivity(kind, output="vector").fit(scans)
        clean = model.transform(scans[:1])
        return np.linalg.norm(model.transform(spiked) - clean) / np.linalg.norm(clean)

    assert shift("robust tangent") < shift("tangent") / 3


@pytest.mark.parametrize("kind", KINDS)
def test_censored_frames_count_as_absent(scans, kind):
    model = FunctionalConnectivity(kind, output="matrix").fit(scans)
    shortened = np.delete(scans, slice(10, 20), axis=1)
    scans[:, 10:20] = np.nan
    assert_allclose(model.transform(scans), model.transform(shortened), atol=1e-9)


@pytest.mark.filterwarnings("ignore::skconn.data.scans.DeadRegionWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_dead_region_is_isolated_and_a_single_scan_transforms(scans, kind):
    model = FunctionalConnectivity(kind).fit(scans)
    scans[0, :, 2] = 3.0
    (graph,) = model.transform(scans[:1])
    assert not graph[:, 2].any()
    assert not graph[:, :, 2].any()
    assert graph[0, 0, 1] != 0


def test_vector_holds_each_pair_once(scans):
    model = FunctionalConnectivity(output="vector").fit(scans)
    vector = dict(zip(model.get_feature_names_out(), model.transform(scans)[0], strict=True))
    assert len(vector) == 10
    assert vector["1 -- 3"] == pytest.approx(np.corrcoef(scans[0].T)[1, 3])
