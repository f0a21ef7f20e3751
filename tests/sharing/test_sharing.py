import json
import pickle
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from joblib import Memory
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.metrics import get_scorer, make_scorer, matthews_corrcoef
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    PredefinedSplit,
    RandomizedSearchCV,
    ShuffleSplit,
    StratifiedKFold,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import skconn
from skconn import ConfoundRemover, FunctionalConnectivity, Scan
from skconn.benchmark import MODEL_NAMES
from skconn.io import load_model, save_model
from tests.sharing.version_1 import FOLDER, quick_model, results, tiny_cohort

SIGNALS, LABELS = tiny_cohort()
SCANS = [
    Scan(signals, list("abcde"), subject=f"person-{index}", covariates={"site": "AB"[index < 6], "age": 20 + index})
    for index, signals in enumerate(SIGNALS)
]


def vectors():
    return FunctionalConnectivity("tangent", output="vector")


def members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(source, target, name, edit):
    with ZipFile(target, "w") as archive:
        for member, content in members(source).items():
            archive.writestr(member, edit(content) if member == name else content)
    return target


@pytest.fixture
def reload(tmp_path):
    def save_and_load(model, **params):
        save_model(model, tmp_path / "model.skops", overwrite=True, **params)
        return load_model(tmp_path / "model.skops", **params)

    return save_and_load


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.skops"
    save_model(quick_model("tangent").fit(SCANS, LABELS), path)
    return path


@pytest.mark.parametrize("name", [*MODEL_NAMES, "covariates"])
def test_every_named_model_predicts_the_same_and_holds_no_subject(name, reload, tmp_path):
    model = quick_model(name).fit(SCANS, LABELS)
    loaded = reload(model)
    np.testing.assert_array_equal(loaded.predict_proba(SCANS), model.predict_proba(SCANS))
    np.testing.assert_array_equal(loaded.predict(SCANS), model.predict(SCANS))

    contents = members(tmp_path / "model.skops")
    assert b"person-" not in contents["schema.json"]
    arrays = [np.load(BytesIO(content)) for member, content in contents.items() if member.endswith(".npy")]
    assert not any(len(SCANS) in array.shape for array in arrays)
    numbers = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"]).astype(np.float32)
    for private in [SIGNALS[0], np.corrcoef(SIGNALS[0].T)[np.triu_indices(5, 1)]]:
        assert np.isin(private.astype(np.float32), numbers).mean() < 0.5


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(ConfoundRemover(vectors()), StandardScaler(), RidgeClassifierCV()).set_output(transform="pandas"),
        make_pipeline(FrozenEstimator(vectors().fit(SCANS)), LogisticRegression()),
        GridSearchCV(quick_model("tangent"), {"logisticregression__alpha": np.logspace(0, 1, 2)}, cv=2),
        GridSearchCV(
            quick_model("tangent"), {"logisticregression__alpha": range(1, 3)}, scoring="roc_auc", cv=StratifiedKFold(2)
        ),
    ],
)
def test_pipelines_and_searches(model, reload):
    model = clone(model).fit(SCANS, LABELS)
    loaded = reload(model)
    np.testing.assert_array_equal(loaded.decision_function(SCANS), model.decision_function(SCANS))
    assert clone(loaded).fit(SCANS, LABELS).score(SCANS, LABELS) == model.score(SCANS, LABELS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        StackingClassifier([("a", quick_model("svar")), ("b", quick_model("tangent"))], cv=2),
        VotingClassifier([("a", quick_model("tbds")), ("b", quick_model("tangent"))], voting="soft"),
        RandomizedSearchCV(
            quick_model("tangent"),
            {
                "logisticregression__alpha": stats.loguniform(1, b=9),
                "logisticregression__max_iter": stats.randint(9, 30),
            },
            n_iter=2,
            cv=ShuffleSplit(2, test_size=4, random_state=0),
            scoring={"mcc": make_scorer(matthews_corrcoef), "f1": "f1_macro", "brier": "neg_brier_score"},
            refit="f1",
            random_state=0,
        ),
        GridSearchCV(quick_model("tangent"), {}, cv=PredefinedSplit(np.arange(13) // 7), scoring="precision_macro"),
        GridSearchCV(quick_model("tangent"), {}, cv=LeaveOneOut()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ensembles_splitters_scorers_and_distributions(model, reload):
    model = clone(model).fit(SCANS, LABELS)
    loaded = reload(model)
    np.testing.assert_array_equal(loaded.predict_proba(SCANS), model.predict_proba(SCANS))
    np.testing.assert_array_equal(clone(loaded).fit(SCANS, LABELS).predict_proba(SCANS), model.predict_proba(SCANS))


def test_requests_for_metadata_survive(reload):
    with config_context(enable_metadata_routing=True):
        model = quick_model("tbds").set_fit_request(groups="family", sample_weight=True)
        search = GridSearchCV(model, {}, cv=2, scoring=get_scorer("roc_auc").set_score_request(sample_weight=False))
        loaded = reload(search.fit(SCANS, LABELS, family=np.arange(13), sample_weight=np.ones(13)))
        assert loaded.estimator.get_metadata_routing().fit.requests == model.get_metadata_routing().fit.requests
        assert clone(loaded).fit(SCANS, LABELS, family=np.arange(13), sample_weight=np.ones(13)).best_score_ > 0.5


def test_a_file_names_no_module_of_ours_and_a_regressor_keeps_all_that_it_learned(reload, tmp_path):
    X = [{"fine": scan, "coarse": scan.signals[:, :3]} for scan in SCANS]
    y = pd.DataFrame({"age": np.arange(13.0), "iq": [np.nan, *range(12)]})
    model = skconn.TaskAwareDagRegressor(skconn.AtlasUnion(skconn.SVARDagConnectivity()), confounds="site").fit(X, y)
    loaded = reload(model.adapt(X))
    np.testing.assert_array_equal(loaded.predict_interval(X, 0.5), model.predict_interval(X, 0.5))
    assert loaded.target_names_ == ["age", "iq"]
    assert b'"skconn.' not in members(tmp_path / "model.skops")["schema.json"]
    assert b"_seen_subjects" not in members(tmp_path / "model.skops")["schema.json"]


def test_a_pretrained_affinity_model_serves_a_new_cohort(reload):
    pretrained = skconn.AffinityConnectivity(
        prior=pd.DataFrame(np.eye(5), list("abcde"), list("abcde")), max_epochs=2, random_state=0
    ).fit(SCANS)
    other_atlas = [scan[:, :4] for scan in SIGNALS]
    expected = skconn.AffinityConnectivity(pretrained=pretrained, random_state=0).fit(other_atlas)
    from_file = skconn.AffinityConnectivity(pretrained=reload(pretrained), random_state=0).fit(other_atlas)
    np.testing.assert_array_equal(reload(from_file).transform(other_atlas), expected.transform(other_atlas))


def test_patches_carry_their_mask_and_atlas_with_them(reload, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    rng, affine = np.random.default_rng(0), np.diag([2.0, 2, 2, 1])
    images = [nibabel.Nifti1Image(rng.random((8, 8, 8, 10)), affine)]
    nibabel.Nifti1Image(np.ones((8, 8, 8)), affine).to_filename(tmp_path / "mask.nii")
    atlas = nibabel.Nifti1Image(rng.integers(1, 3, (8, 8, 8), np.int16), affine)
    patches = skconn.RandomPatches(4, 3, mask=tmp_path / "mask.nii", atlas=atlas, atlas_names={1: "a", 2: "b"})
    (expected,) = patches.fit_transform(images)
    loaded = reload(patches)
    (tmp_path / "mask.nii").unlink()
    (scan,) = loaded.transform(images)
    np.testing.assert_array_equal(scan, expected)
    assert scan.covariates == expected.covariates


def test_parameters_that_skops_alone_would_lose(reload):
    model = LogisticRegression(class_weight={False: 1, True: 3}).fit([[0], [1]], [False, True])
    model.table_ = pd.DataFrame(np.eye(2), index=["a", "b"], columns=["a", "b"])
    model.column_ = pd.Series(["visual", "default"], index=["a", "b"], name="network")
    loaded = reload(model)
    assert loaded.class_weight == model.class_weight
    pd.testing.assert_frame_equal(loaded.table_, model.table_)
    pd.testing.assert_series_equal(loaded.column_, model.column_)


def test_the_device_and_the_cache_stay_behind(reload, tmp_path):
    model = quick_model("gnn-pearson").fit(SCANS, LABELS)
    expected = model.predict_proba(SCANS)
    model.set_params(signedgcnclassifier__device="cuda", memory=Memory(tmp_path / "private-cache"))
    np.testing.assert_array_equal(reload(model).predict_proba(SCANS), expected)
    assert b"private-cache" not in members(tmp_path / "model.skops")["schema.json"]
    assert model[-1].device == "cuda"
    assert load_model(tmp_path / "model.skops", device="cuda:1")[-1].device == "cuda:1"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.skops")))
def test_files_of_version_1_give_what_they_did_also_when_saved_again(name, reload):
    expected = json.loads((FOLDER / "predictions.json").read_text())[name]
    model = load_model(FOLDER / f"{name}.skops")
    for found in (results(model), results(reload(model))):
        assert found.keys() == expected.keys()
        for method, values in expected.items():
            np.testing.assert_allclose(found[method], values, atol=1e-4)
    clone(model).fit(SCANS, LABELS)


def test_parts_that_keep_training_data_or_code_are_not_saved(reload, tmp_path):
    with pytest.raises(ValueError, match=r"SVC.*subjects' data"):
        reload(make_pipeline(vectors(), SVC()).fit(SCANS, LABELS))
    model = vectors().fit(SCANS)
    model.example_ = SCANS[0]
    with pytest.raises(ValueError, match=r"skconn\.data\.scans\.Scan"):
        reload(model)
    with pytest.raises(NotFittedError):
        reload(vectors())
    assert not list(tmp_path.iterdir())


def test_other_parts_load_only_if_trusted(reload, tmp_path):
    model = make_pipeline(vectors(), FunctionTransformer(np.tanh), LogisticRegression()).fit(SCANS, LABELS)
    loaded = reload(model, trusted=[FunctionTransformer, np.tanh])
    np.testing.assert_array_equal(loaded.predict_proba(SCANS), model.predict_proba(SCANS))
    with pytest.raises(ValueError, match=r"FunctionTransformer.*does not load"):
        load_model(tmp_path / "model.skops")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"LogisticRegression"', b'"SGDClassifier"'),
        (b'"GeometricTangent"', b'"Scan"'),
        (b'"skconn"', b'"somewhere.else"'),
        (b'"ObjectNode"', b'"ConstructorFromReduceNode"'),
    ],
)
def test_a_file_that_names_anything_else_is_refused(saved, tmp_path, old, new):
    edited = rewrite(saved, tmp_path / "edited", "schema.json", lambda content: content.replace(old, new))
    with pytest.raises(ValueError, match="does not load"):
        load_model(edited)


def test_a_newer_or_oversized_file_is_refused(saved, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        load_model(rewrite(saved, tmp_path / "newer", "skconn.json", lambda _: b'{"format_version": 3}'))
    monkeypatch.setattr("skconn.io.saved.archive.MAX_BYTES", saved.stat().st_size)
    with pytest.raises(ValueError, match="at most"):
        load_model(saved)


def test_other_files_are_refused(saved, tmp_path):
    model = load_model(saved)
    for content in [b"", saved.read_bytes()[:-40], pickle.dumps(model), skops.io.dumps(model)]:
        (tmp_path / "other.skops").write_bytes(content)
        with pytest.raises(ValueError, match=r"other\.skops is damaged, or was not written by"):
            load_model(tmp_path / "other.skops")


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_flipped_byte_is_refused_or_harmless(saved, place, flip):
    content = bytearray(saved.read_bytes())
    content[int(place * len(content))] ^= flip
    saved.with_name("flipped").write_bytes(content)
    try:
        loaded = load_model(saved.with_name("flipped"))
    except ValueError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(SCANS), load_model(saved).predict_proba(SCANS))


def test_an_existing_file_is_kept(saved):
    with pytest.raises(FileExistsError):
        save_model(vectors().fit(SCANS), saved)
