"""The standard model against nilearn's."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import as_arrays
from skconn.baselines import GeometricTangent
from skconn.benchmark import make_model
from skconn.data.scans import DeadRegionWarning
from skconn.datasets import make_cohort


@pytest.fixture
def scans():
    """Unequal lengths and scales, some with fewer frames than regions."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal((n, 12)) @ rng.normal(1, 2, (12, 12)) + 5 for n in rng.integers(9, 80, 20)]


def test_gives_the_features_and_scores_of_nilearn(scans):
    connectome = pytest.importorskip("nilearn.connectome")
    scans[3][:, 4] = 0
    train, test, labels = scans[:14], scans[14:], [0, 1] * 7
    measure = connectome.ConnectivityMeasure(kind="tangent", vectorize=True)
    theirs = make_pipeline(measure, LogisticRegression(max_iter=1000)).fit(train, labels)
    with pytest.warns(DeadRegionWarning):
        ours = make_model("tangent").fit(train, labels)
    np.testing.assert_allclose(ours[0].transform(test), measure.transform(test), atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(test), theirs.predict_proba(test), atol=1e-6)


def test_short_steps_among_many_regions_end_where_nilearns_do():
    scans = as_arrays(make_cohort(12, 50, 120, kind="bold", common=0.6, standardize=False, random_state=0).scans)
    theirs = pytest.importorskip("nilearn.connectome").ConnectivityMeasure(kind="tangent")
    np.testing.assert_allclose(
        GeometricTangent(output="matrix").fit_transform(scans), theirs.fit_transform(scans), atol=2e-5
    )


def test_the_cohort_is_centred_at_its_geometric_mean(scans):
    matrices = GeometricTangent(output="matrix").fit_transform(scans)
    np.testing.assert_allclose(matrices.mean(axis=0), 0, atol=1e-4)
    assert matrices.std() > 0.1


def test_a_scan_that_ledoit_wolf_leaves_singular_stays_finite(scans):
    alternating = np.outer([1, -1] * 10, np.arange(1, 13))
    assert np.isfinite(GeometricTangent().fit_transform([*scans, alternating])).all()
