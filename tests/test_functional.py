import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power, logm

from skconn import FunctionalConnectivity
from skconn.covariance import SHRINKAGE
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


def test_robust_tangent_follows_its_definition(scans):
    frames = scans / np.sqrt(np.mean(scans**2, axis=2, keepdims=True))
    covariances = (1 - SHRINKAGE) * frames.mT @ frames / 60 + SHRINKAGE * np.eye(5)
    whitening = fractional_matrix_power(covariances.mean(axis=0), -0.5)
    typical_square = np.mean(np.sum((frames @ whitening) ** 2, axis=2))
    rescaled = scans[0] * np.sqrt(typical_square / np.sum((scans[0] @ whitening) ** 2, axis=1, keepdims=True))
    covariance = (1 - SHRINKAGE) * rescaled.T @ rescaled / 60 + SHRINKAGE * np.eye(5)
    assert_allclose(matrices("robust tangent", scans)[0], logm(whitening @ covariance @ whitening), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_censored_frames_count_as_absent(scans, kind):
    censored = scans.copy()
    censored[:, 10:20] = np.nan
    assert_allclose(matrices(kind, censored), matrices(kind, np.delete(scans, slice(10, 20), axis=1)), atol=1e-9)


@pytest.mark.filterwarnings("ignore::skconn.scans.DeadRegionWarning")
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
