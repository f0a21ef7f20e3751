"""Confounds, covariates, sites, amplitudes, atlases and leaks."""

import warnings
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skconn import (
    AcquisitionWarning,
    AtlasUnion,
    CovariateWarning,
    Graphs,
    LeakWarning,
    Scan,
    SignedGCNClassifier,
    SignedGCNRegressor,
    SVARDagConnectivity,
    TaskAwareDagPipeline,
)
from skconn.benchmark import make_model
from skconn.data.scans import Record
from skconn.datasets import make_cohort


def auroc(model, X, y, n_train):
    return roc_auc_score(y[n_train:], model.fit(X[:n_train], y[:n_train]).predict_proba(X[n_train:])[:, 1])


def multisite(patient_shares, effect, seed=0):
    """Graphs with a large offset for each site, in the few directions that sites differ in."""
    rng = np.random.default_rng(seed)
    sites = np.arange(60 * len(patient_shares)) % len(patient_shares)
    y = rng.random(len(sites)) < np.array(patient_shares)[sites]
    offsets = np.tensordot(rng.normal(size=(len(patient_shares), 3)), rng.normal(0, 0.5, (3, 12, 12)), 1)
    graphs = rng.normal(size=(len(y), 12, 12)) + offsets[sites] + effect * y[:, None, None] * rng.normal(size=(12, 12))
    return Graphs.from_array(graphs, [Record(covariates={"site": f"site {site}"}) for site in sites]), y, sites


def test_a_label_that_follows_site_is_not_predicted_once_site_is_a_confound():
    graphs, y, _ = multisite([0.1, 0.9, 0.1, 0.9] * 2, effect=0)
    assert auroc(SignedGCNClassifier(random_state=0), graphs, y, 240) > 0.75
    assert auroc(SignedGCNClassifier(confounds="site", random_state=0), graphs, y, 240) == pytest.approx(0.5, abs=0.1)


def test_an_unseen_site_is_not_shifted_toward_one_class():
    graphs, y, sites = multisite([0.3, 0.7] * 4, effect=0.15)
    rates = []
    for site in range(8):
        model = SignedGCNClassifier(confounds=["site"], random_state=0).fit(graphs[sites != site], y[sites != site])
        with pytest.warns(CovariateWarning):
            predicted, truth = model.predict(graphs[sites == site]), y[sites == site]
        rates.append([predicted[truth].mean(), 1 - predicted[~truth].mean()])
    assert np.min(rates) > 0.35
    assert np.min(rates, axis=1).mean() > 0.6


def test_adapting_removes_a_new_sites_shift_and_leaves_other_sites_alone():
    graphs, y, sites = multisite([0.5] * 4, effect=0.2)
    model = SignedGCNRegressor(random_state=0).fit(graphs[sites > 0], 1.0 * y[sites > 0])
    new, others = graphs[sites == 0] + 50 * model.coef_[0], model.predict(graphs[sites > 0])
    assert model.predict(new).mean() > 1
    assert model.adapt(new[:30]).predict(new[30:]).mean() == pytest.approx(0.5, abs=0.2)
    assert_allclose(model.predict(graphs[sites > 0]), others)
    with pytest.raises(ValueError, match="'site 0' has 3 subjects"):
        model.adapt(new[:3])


def test_a_covariate_predicts_and_a_numeric_confound_does_not():
    cohort = make_cohort(160, 6, 60, effect_size=0, random_state=0)
    y = np.array([scan.covariates["age"] for scan in cohort.scans]) > np.median(
        [scan.covariates["age"] for scan in cohort.scans]
    )
    assert auroc(TaskAwareDagPipeline(covariates=["age"], random_state=0), cohort.scans, y, 100) > 0.97
    with pytest.raises(ValueError, match="'age' is among both"):
        TaskAwareDagPipeline(covariates="age", confounds="age").fit(cohort.scans, y)

    rng = np.random.default_rng(0)
    motion = rng.normal(size=400)
    graphs = rng.normal(size=(400, 6, 6)) + motion[:, None, None] * rng.normal(size=(6, 6))
    graphs = Graphs.from_array(graphs, [Record(covariates={"motion": value}) for value in motion])
    y = motion + 0.5 * rng.normal(size=400) > 0
    assert auroc(SignedGCNClassifier(confounds="motion", random_state=0), graphs, y, 200) < 0.62


@pytest.fixture(scope="module")
def loud():
    """Scans in their own units and at any scale, whose classes differ only in three regions' amplitudes."""
    rng = np.random.default_rng(0)
    y, scans = np.arange(120) % 2, np.array(make_cohort(120, 20, 80, effect_size=0, random_state=0).scans)
    gains = rng.uniform(0.5, 2, 20) * np.exp(rng.normal(0, 0.15, (120, 20)) + 0.25 * np.outer(y, np.arange(20) < 3))
    return scans, scans * gains[:, np.newaxis], y


def test_amplitudes_predict_while_the_channels_and_the_overall_scale_have_no_part(loud):
    z_scores, scans, y = loud
    model = TaskAwareDagPipeline(random_state=0)
    assert auroc(model, scans, y, 80) > 0.9
    rescaled = scans * 10 ** np.random.default_rng(0).uniform(-3, 3, (120, 1, 1))
    assert_allclose(
        clone(model).fit(rescaled[:80], y[:80]).predict_proba(rescaled), model.predict_proba(scans), atol=2e-3
    )
    assert_allclose(*(SVARDagConnectivity().fit_transform(X) for X in (z_scores, scans)), atol=1e-4)
    with pytest.warns(UserWarning, match="lack amplitudes, covariances"):
        model.classifier_.predict(np.asarray(model.connectivity_.transform(scans)))


def test_a_model_of_one_kind_of_signals_refuses_the_other(loud):
    z_scores, scans, y = loud
    for first, second, kind in [(scans, z_scores, "z-scored"), (z_scores, scans, "in their own units")]:
        with pytest.raises(ValueError, match=f"Scan 0 has signals that are {kind}"):
            make_model("svar").fit(first, y).predict(second)
    with pytest.warns(AcquisitionWarning, match="Scan 119 is z-scored, as 1 of 120"):
        make_model("svar").fit([*scans[1:], z_scores[0]], y)
    make_model("svar").fit(z_scores, y).predict(z_scores[:, :50])
    make_model("svar").fit(z_scores[:, :50], y).predict(z_scores)
    make_model("tbds").set_params(connectivity__amplitudes=False).fit(scans, y).predict(z_scores)


def test_which_scans_were_z_scored_gives_no_label_away(loud):
    z_scores, scans, _ = loud
    y = np.arange(120) // 2 % 2
    assert auroc(make_model("svar", 0), np.where(y[:, None, None], z_scores, scans), y, 60) < 0.65


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(AtlasUnion(SVARDagConnectivity()), SignedGCNClassifier(random_state=0)),
        TaskAwareDagPipeline(AtlasUnion(SVARDagConnectivity()), mu=50, random_state=0),
    ],
)
def test_a_union_finds_what_only_its_second_atlas_shows(model):
    cohort, noise = (make_cohort(80, n, 100, effect_size=size, random_state=n) for n, size in [(8, 4), (5, 0)])
    X = [{"blank": blank.signals, "telling": scan} for blank, scan in zip(noise.scans, cohort.scans, strict=True)]
    assert auroc(model, X, cohort.labels, 50) > 0.9
    assert_allclose(model.predict_proba([dict(reversed(X[0].items()))]), model.predict_proba(X[:1]))
    with pytest.raises(ValueError, match=r"Scan 1 has the atlases \['blank'\]"):
        model.predict([X[0], {"blank": X[1]["blank"]}])
    with pytest.raises(ValueError, match="In atlas 'blank': Scan 0 has 8 regions"):
        model.predict([{"blank": X[0]["telling"], "telling": X[0]["telling"]}])


@pytest.mark.parametrize("name", ["svar", "tbds", "pearson-mlp"])
def test_a_model_warns_of_another_scan_of_a_training_subject(name):
    cohort = make_cohort(24, 5, 40, scans_per_subject=2, random_state=0)
    X, y = cohort.scans, cohort.labels
    model = make_model(name, 0).fit(X[:18:2], y[:18:2])
    with warnings.catch_warnings(action="error", category=LeakWarning):
        model.predict([X[0], X[20], X[1].signals])
    with pytest.warns(LeakWarning, match=f"1 of 2 scans.*{X[1].subject}"):
        model.predict([X[1], X[20]])
    with pytest.warns(LeakWarning, match="copies.*twin"):
        model.predict([replace(X[0], subject="twin")])


def test_a_model_keeps_its_atlas_and_tr():
    scans = [replace(scan, atlas="AAL", tr=2.0) for scan in make_cohort(12, 5, 40, random_state=0).scans]
    model = make_model("tbds").fit(scans, np.arange(12) % 2)
    with warnings.catch_warnings(action="error", category=AcquisitionWarning):
        model.predict([replace(scans[0], atlas="aal", tr=2.01), Scan(scans[0].signals)])
    with pytest.raises(ValueError, match="atlas 'Gordon', but fit saw 'AAL'"):
        model.predict([replace(scans[0], atlas="Gordon")])
    with pytest.warns(AcquisitionWarning, match=r"TR of 0\.72 s, but fit saw 2 s"):
        model.predict([replace(scans[0], tr=0.72)])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([np.nan, *"abababababa"], "label of scan 0 is missing"),
        ([*"abababababa", None], "label of scan 11 is missing"),
        (np.arange(20, 32), "12 different numbers.*TaskAwareDagRegressor"),
        ([8.5, 9.5] * 6, "TaskAwareDagRegressor"),
    ],
)
def test_labels_that_are_no_classes_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        make_model("tbds").fit(make_cohort(12, 5, 40, random_state=0).scans, y)


def test_matrices_and_transposed_scans_are_refused():
    scans = np.array(make_cohort(6, 30, 100, kind="bold", random_state=0).scans)
    directed = SVARDagConnectivity(output="matrix").fit_transform(scans)
    for X, message in [(scans.mT @ scans, "symmetric"), (directed, "connectivity"), (scans.mT, "look transposed")]:
        with pytest.raises(ValueError, match=message):
            SVARDagConnectivity().fit(X)


def test_the_device_reaches_a_fitted_loop():
    model = make_model("tbds").fit(make_cohort(12, 5, 40, random_state=0).scans, np.arange(12) % 2)
    model.set_params(device="cuda:3")
    assert model.classifier_.device == model.connectivity_.device == "cuda:3"


@pytest.mark.parametrize(
    ("labels", "is_age"), [(range(8, 13), True), (range(1, 9), False), ([10, 20, 30, 40, 50], False)]
)
def test_childrens_ages_are_no_classes_though_codes_are(labels, is_age):
    graphs, y = np.random.default_rng(0).normal(size=(16, 3, 3)), np.resize(labels, 16)
    with pytest.raises(ValueError, match="Regressor") if is_age else nullcontext():
        assert SignedGCNClassifier().fit(graphs, y).classes_.tolist() == list(labels)
