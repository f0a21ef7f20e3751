"""What every baseline must do, as `make_model` builds it."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from skconn import Scan, baselines
from skconn.baselines.base import Baseline
from skconn.benchmark import MODEL_NAMES, REGRESSOR_NAMES, make_model
from skconn.data.scans import DeadRegionWarning

BASELINES = MODEL_NAMES[: MODEL_NAMES.index("svar")]


def planted(n_scans, seed, n_regions=8):
    """In class 1, regions 0 to 2 share a slow signal. Each region's mean and variance say nothing."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_scans) % 2
    scans = []
    for label in labels:
        signals = rng.standard_normal((rng.integers(50, 90), n_regions))
        signals[:, :3] += label * lfilter([1], [1, -0.8], rng.standard_normal((len(signals), 1)), axis=0)
        scans.append((signals - signals.mean(axis=0)) / signals.std(axis=0))
    return scans, labels


def noise(lengths, n_regions):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((n_frames, n_regions)) for n_frames in lengths]


def brief(name, random_state=0):
    model = make_model(name, random_state)
    return model.set_params(**{key: 2 for key in model.get_params() if key.endswith("_epochs")})


@pytest.mark.parametrize("name", BASELINES)
def test_learns_a_planted_effect(name):
    model = make_model(name, random_state=0).fit(*planted(48, seed=0))
    scans, labels = planted(40, seed=1)
    assert roc_auc_score(labels, model.predict_proba(scans)[:, 1]) > 0.9
    assert model.score(scans, labels) > 0.75


def test_the_affinity_papers_model_learns_a_coupling_that_no_single_region_shows():
    scans, labels = np.random.default_rng(0).standard_normal((160, 150, 6)), np.arange(160) % 2
    scans[1::2, :, 1] += 0.8 * scans[1::2, :, 0]
    model = make_model("affinity-paper", random_state=0).set_params(affinityconnectivity__max_epochs=10)
    assert roc_auc_score(labels[120:], model.fit(scans[:120], labels[:120]).predict_proba(scans[120:])[:, 1]) > 0.9


@pytest.mark.parametrize("name", ["bigru", "kd-transformer"])
def test_fits_its_training_scans_also_where_their_labels_are_arbitrary(name):
    scans, labels = noise(range(70, 134), 8), np.arange(64) % 2
    scores = make_model(name, random_state=0).fit(scans, labels).predict_proba(scans)[:, 1]
    assert roc_auc_score(labels, scores) > 0.95


@pytest.mark.parametrize("n_regions", [2, 3, 13])
@pytest.mark.parametrize("name", BASELINES)
def test_takes_any_regions_lengths_and_classes(name, n_regions):
    scans = noise([14, 15, 30, 100] * 3, n_regions)
    model = brief(name).fit(scans, list("abcd") * 3)
    together = model.predict_proba(scans)
    assert together.shape == (12, 4)
    np.testing.assert_allclose(together.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(model.predict_proba(scans[:1]), together[:1], atol=1e-5)


@pytest.mark.parametrize("name", BASELINES)
def test_takes_censored_frames_and_dead_or_duplicate_regions(name):
    scans = noise([40] * 6, 5)
    scans[0][10:13] = np.nan
    scans[1][:, 2] = np.nan
    scans[2][:, 1:] = 7
    scans[3][:, 0] = scans[3][:, 1]
    with pytest.warns(DeadRegionWarning):
        probabilities = brief(name).fit([Scan(scan) for scan in scans], [0, 1] * 3).predict_proba(scans)
    assert np.isfinite(probabilities).all()


@pytest.mark.parametrize("name", BASELINES)
def test_censored_frames_at_the_ends_change_nothing(name):
    scans = noise([40] * 6, 4)
    model = brief(name).fit(scans, [0, 1] * 3)
    padded = np.pad(scans[0], ((5, 9), (0, 0)), constant_values=np.nan)
    np.testing.assert_allclose(model.predict_proba([padded]), model.predict_proba(scans[:1]), atol=1e-5)


@pytest.mark.parametrize("name", BASELINES)
def test_repeats_without_the_global_generators(name):
    scans = noise([30, 100] * 3, 4)
    before = torch.get_rng_state()
    first, second = (brief(name).fit(scans, [0, 1] * 3).predict_proba(scans) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(torch.get_rng_state(), before)


def test_every_public_baseline_has_a_name():
    described = " ".join(repr(make_model(name)) for name in BASELINES)
    described += " ".join(repr(make_model(name, task="regression", confounds=["site"])) for name in REGRESSOR_NAMES)
    assert all(f"{name}(" in described for name in baselines.__all__)


def test_make_model_passes_on_its_seed_and_device():
    for model in make_model("bnt", 3, "cuda:1")[-1], make_model("bigru", 3, "cuda:1"):
        assert isinstance(model, Baseline)
        assert (model.random_state, model.device) == (3, "cuda:1")


def test_make_model_lists_the_names_it_knows():
    assert len(MODEL_NAMES) == 21
    with pytest.raises(ValueError, match=r"no model named 'BNT'.*bnt.*covariates"):
        make_model("BNT")
