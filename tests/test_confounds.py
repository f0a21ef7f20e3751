from dataclasses import replace

import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skconn import ConfoundRemover, CovariateEncoder, FunctionalConnectivity, Scan
from skconn.data.covariates import CovariateWarning, is_motion


def make_scans(sites, seed=0):
    """Regions 0 and 1 are coupled at site B, and 2 and 3 more with age."""
    rng = np.random.default_rng(seed)
    scans = []
    for site in sites:
        signals, age = rng.normal(size=(60, 5)), rng.uniform(10, 30)
        signals[:, 1] += (site == "B") * signals[:, 0]
        signals[:, 3] += age / 30 * signals[:, 2]
        scans.append(Scan(signals, covariates={"site": site, "age": age}))
    return scans


def with_covariates(**columns):
    rows = zip(*columns.values(), strict=True)
    return [Scan(np.eye(8), covariates=dict(zip(columns, row, strict=True))) for row in rows]


def vectors():
    return FunctionalConnectivity(output="vector")


@pytest.mark.parametrize("output", ["graph", "matrix", "vector"])
def test_removal_equals_a_regression_fitted_on_training_scans(output):
    train, test = make_scans("AB" * 40), make_scans("BBA", seed=1)
    connectivity = FunctionalConnectivity(output=output).fit(train)
    raw_train, raw_test = (connectivity.transform(scans).reshape(len(scans), -1) for scans in (train, test))
    design_train, design_test = (
        [[scan.covariates["site"] == "B", scan.covariates["age"]] for scan in scans] for scans in (train, test)
    )
    predicted = LinearRegression().fit(design_train, raw_train).predict(design_test)

    cleaned = ConfoundRemover(connectivity).fit(train).transform(test)

    assert cleaned.shape == connectivity.transform(test).shape
    assert cleaned.dtype == connectivity.transform(test).dtype
    assert_allclose(cleaned.reshape(3, -1), raw_test - predicted + raw_train.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("agreement", [1.0, 0.85])
def test_a_label_that_is_only_a_site_effect_falls_to_chance(agreement):
    scans = make_scans("AB" * 150)
    labels = (np.arange(300) % 2 == 1) ^ (np.random.default_rng(0).random(300) > agreement)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def auroc(first_step):
        model = make_pipeline(first_step, LogisticRegression())
        return cross_val_score(model, scans, labels, cv=folds, scoring="roc_auc").mean()

    assert auroc(vectors()) > 0.75
    assert auroc(CovariateEncoder("site")) > 0.75
    assert auroc(ConfoundRemover(vectors(), "site")) == pytest.approx(0.5, abs=0.1)


def test_an_unseen_site_keeps_its_graphs():
    remover, unseen = ConfoundRemover(vectors(), "site").fit(make_scans("AAABBB")), make_scans("C")
    with pytest.warns(CovariateWarning, match=r"had: C\.$"):
        assert_array_equal(remover.transform(unseen), vectors().fit_transform(unseen))


@pytest.mark.parametrize("n_scans", [1, 2])
def test_a_site_of_one_subject_keeps_its_graphs_and_leaves_none_in_the_model(n_scans):
    others = make_scans("AAABBBB")
    lone = [replace(scan, subject="lone") for scan in make_scans("C" * n_scans, seed=1)]
    remover = ConfoundRemover(vectors(), "site")
    with pytest.warns(CovariateWarning):
        cleaned = remover.fit_transform(others + lone)
    assert_array_equal(cleaned[7:], vectors().fit_transform(lone))
    assert_allclose(remover.coef_, ConfoundRemover(vectors(), "site").fit(others).coef_, atol=1e-12)


def test_subjects_constant_entries_and_batch_independence_survive():
    scans = [replace(scan, subject=index // 2) for index, scan in enumerate(make_scans("AAAABBBB"))]
    remover = ConfoundRemover(FunctionalConnectivity())
    cleaned = remover.fit_transform(scans)
    assert_array_equal(cleaned.subjects, np.arange(8) // 2)
    assert_array_equal(remover.transform(scans[3:4])[0], cleaned[3])
    assert not remover.coef_[..., range(5), range(5)].any()


def test_nilearns_transformer_can_be_wrapped():
    scans = make_scans("AAABBB")
    cleaned = ConfoundRemover(ConnectivityMeasure(kind="correlation"), "site").fit(scans).transform(scans)
    assert_allclose(cleaned[:3].mean(axis=0), cleaned[3:].mean(axis=0))


def test_only_vectors_become_data_frames():
    scans = make_scans("AAABBB")
    assert ConfoundRemover(vectors()).set_output(transform="pandas").fit_transform(scans).columns[0] == "0 -- 1"
    assert ConfoundRemover(FunctionalConnectivity()).set_output(transform="pandas").fit_transform(scans).ndim == 4


def test_covariates_that_explain_every_scan_are_refused():
    with pytest.raises(ValueError, match="nothing would be left"):
        ConfoundRemover(vectors(), "age").fit(make_scans("AB"))


def test_numbered_sites_and_declared_codes_are_categories():
    scans = with_covariates(SITE_ID=[1, 1.0, 7, "7"], coil=[8, 8, 32, 32], age=["9", 10, 11, 12.5])
    names = CovariateEncoder(categorical="coil").fit(scans).get_feature_names_out()
    assert list(names) == ["SITE_ID=1", "SITE_ID=7", "coil=32", "coil=8", "age"]


def test_missing_values_count_as_the_training_average():
    scans = with_covariates(age=[10, None, 20, np.nan, 15], sex=["F", "F", None, "M", "M"], empty=[None] * 5)
    with pytest.warns(CovariateWarning):
        table = CovariateEncoder().fit_transform(scans)
    assert_allclose(table[:, 0], np.array([-5, 0, 5, 0, 0]) / np.std([10, 20, 15]))
    assert_allclose(table[:, 1], [0.5, 0.5, 0, -0.5, -0.5])
    assert not table[:, 3].any()


@pytest.mark.parametrize(
    ("scans", "names", "message"),
    [
        ([np.eye(8)], None, "carry no covariates"),
        (with_covariates(age=[1, 2]), "site", "Scan 0 has no covariate 'site'"),
        (with_covariates(age=[1, "n/a"]), None, "Scan 1 has 'n/a' for 'age'"),
        (with_covariates(age=[1, np.inf]), None, "Scan 1 has inf for 'age'"),
    ],
)
def test_bad_covariates_are_named(scans, names, message):
    with pytest.raises(ValueError, match=message):
        CovariateEncoder(names).fit(scans)


def test_a_code_that_one_subject_has_neither_erases_nor_stores_their_graph():
    signals = np.random.default_rng(0).normal(size=(8, 50, 4))
    scans = [Scan(scan, covariates={"medicated": int(index == 3)}) for index, scan in enumerate(signals)]
    remover = ConfoundRemover(FunctionalConnectivity(output="matrix"))
    np.testing.assert_allclose(remover.fit_transform(scans)[3], remover.connectivity_.transform(scans)[3])
    assert not remover.coef_.any()


@pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
@pytest.mark.parametrize("output", ["matrix", "vector"])
def test_an_edge_is_regressed_on_the_scans_that_have_it(output):
    rng = np.random.default_rng(0)
    signals, ages = rng.normal(size=(40, 100, 4)), rng.normal(size=40)
    signals[20:, :, 1] += signals[20:, :, 0]
    signals[24:, :, 0], signals[20:, :, 3] = np.nan, np.nan
    scans = [Scan(x, covariates={"site": "AB"[k // 20], "age": ages[k]}) for k, x in enumerate(signals)]
    cleaned = np.asarray(ConfoundRemover(FunctionalConnectivity(output=output)).fit_transform(scans))
    raw = np.array([np.corrcoef(x[:, :2].T)[0, 1] for x in signals[:24]])
    design = np.c_[np.arange(24) < 20, ages[:24], np.ones(24)]
    edge = cleaned[:24, 0] if output == "vector" else cleaned[:24, 0, 1]
    np.testing.assert_allclose(edge - edge.mean(), raw - design @ np.linalg.lstsq(design, raw)[0], atol=1e-5)
    assert np.abs(cleaned).max() <= 1.5


def test_a_wrapped_nilearn_transformer_takes_censored_frames():
    signals = np.random.default_rng(0).normal(size=(8, 50, 4))
    signals[0, 3] = np.nan
    scans = [Scan(x, covariates={"site": "AB"[k % 2]}) for k, x in enumerate(signals)]
    assert np.isfinite(ConfoundRemover(ConnectivityMeasure()).fit_transform(scans)).all()


def test_the_machines_settings_reach_the_fitted_transformer():
    signals = np.random.default_rng(0).normal(size=(8, 50, 4))
    scans = [Scan(x, covariates={"site": "AB"[k % 2]}) for k, x in enumerate(signals)]
    model = ConfoundRemover(FunctionalConnectivity()).fit(scans).set_params(connectivity__n_jobs=2)
    assert model.connectivity_.n_jobs == 2


def test_only_head_motion_is_taken_for_it():
    assert all(map(is_motion, ["motion", "HeadMotion", "mean_fd", "func_mean_fd", "meanFD", "framewise_displacement"]))
    assert not any(map(is_motion, ["emotion_score", "Emotion_Task_Acc", "locomotion", "fdg", "forms"]))
