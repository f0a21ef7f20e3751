"""Connectivity matrices without their time series, from the transformers to the command line."""

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure
from numpy.testing import assert_allclose
from scipy.linalg import inv, logm, sqrtm
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skconn
from skconn import ConfoundRemover, FunctionalConnectivity, LeakWarning, Scan, SignedGCNClassifier, as_graphs
from skconn.baselines import GeometricTangent
from skconn.cli import main
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.io import load_model, save_model
from skconn.numerics.tangent import shrink_correlations

COHORT = make_cohort(40, 8, 150, n_sites=2, effect_size=3, random_state=0)
GRAPHS = FunctionalConnectivity(output="matrix").fit_transform(COHORT.scans)
MATRICES = np.array(GRAPHS)
OFF_DIAGONAL = 1 - np.eye(8)


@pytest.mark.parametrize("diagonal", [np.inf, np.nan, 0, 1, np.arctanh(0.999999)])
def test_fisher_z_is_told_whatever_its_diagonal(diagonal):
    correlations = MATRICES * OFF_DIAGONAL
    correlations[0, 0, 1] = correlations[0, 1, 0] = 0.9
    assert_allclose(as_graphs(np.arctanh(correlations) + np.diag([diagonal] * 8)), correlations + np.eye(8), atol=1e-6)


@pytest.mark.parametrize("matrices", [MATRICES * np.outer(*[np.linspace(1, 2, 8)] * 2), np.triu(MATRICES, 1)])
def test_other_matrices_stay_as_they_are_and_have_no_tangent(matrices):
    assert_allclose(as_graphs(matrices), matrices, atol=1e-6)
    with pytest.raises(ValueError, match="Scan 0 is no matrix of correlations"):
        FunctionalConnectivity("tangent").fit(as_graphs(matrices))


class Given(BaseEstimator):
    def fit(self, matrix):
        self.covariance_ = shrink_correlations(matrix)
        return self


@pytest.mark.parametrize(
    "transformer",
    [FunctionalConnectivity("tangent"), FunctionalConnectivity("partial correlation"), GeometricTangent()],
)
def test_features_equal_nilearns_of_the_shrunk_matrices(transformer):
    measure = ConnectivityMeasure(Given(), kind=getattr(transformer, "kind", "tangent"), standardize=False)
    found = transformer.set_params(output="matrix").fit_transform(as_graphs(MATRICES))
    assert_allclose(found, measure.fit_transform(list(MATRICES)), atol=1e-5)


@pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
def test_a_dead_region_is_left_out_of_the_robust_tangent():
    model = FunctionalConnectivity("robust tangent", output="matrix").fit(as_graphs(MATRICES))
    matrix = MATRICES[0].copy()
    matrix[0] = matrix[:, 0] = np.nan
    graphs = model.transform(as_graphs([matrix]))
    whitening = inv(sqrtm(shrink_correlations(MATRICES.mean(axis=0))[1:, 1:]))
    expected = logm(whitening @ shrink_correlations(MATRICES[0])[1:, 1:] @ whitening)
    assert_allclose(graphs[0], np.pad(expected, (1, 0)), atol=1e-4)
    assert graphs.live.tolist() == [[False] + [True] * 7]


def test_thresholded_matrices_have_finite_tangents():
    matrices = np.sign(MATRICES) * (np.abs(MATRICES) > 0.3)
    graphs = FunctionalConnectivity("robust tangent").fit_transform(as_graphs(matrices))
    assert np.isfinite(graphs).all()
    assert graphs.live.all()


def test_records_reach_confounds_and_predictors(tmp_path):
    remover = ConfoundRemover(FunctionalConnectivity(output="matrix"), "site")
    cleaned = remover.fit_transform(GRAPHS)
    assert_allclose(cleaned, remover.fit_transform(COHORT.scans), atol=1e-12)
    assert [record.n_usable for record in cleaned.scans] == [150] * 40
    model = make_pipeline(
        FunctionalConnectivity("robust tangent"), SignedGCNClassifier(confounds="site", network=False)
    )
    assert cross_val_score(model, GRAPHS, COHORT.labels, cv=2, scoring="roc_auc").mean() > 0.9
    save_model(model.fit(GRAPHS, COHORT.labels), tmp_path / "model.skops")
    assert_allclose(
        load_model(tmp_path / "model.skops").predict_proba(GRAPHS[:3]), model.predict_proba(GRAPHS)[:3], 1e-5
    )


def test_matrices_and_time_series_are_never_mistaken():
    with pytest.raises(ValueError, match="as_graphs"):
        FunctionalConnectivity("tangent").fit(MATRICES)
    with pytest.raises(ValueError, match="needs time series"):
        skconn.SVARDagConnectivity().fit(GRAPHS)
    with pytest.raises(ValueError, match="These are matrices, but fit saw time series"):
        FunctionalConnectivity("tangent").fit(COHORT.scans).transform(GRAPHS)


def test_every_command_takes_a_folder_of_matrices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for index, matrix in enumerate(MATRICES):
        np.savetxt(f"data/sub-{index:02}_relmat.tsv", matrix, delimiter="\t")
    table = pd.DataFrame({"id": range(40), "group": COHORT.labels, "site": COHORT.sites})
    table.to_csv("data/participants.csv", index=False)
    for line in [
        "benchmark data --label group --confounds site --folds 2 -o scores.tsv",
        "fit data --label group -o model.skops --report report.html",
        "predict model.skops data -o predictions.tsv",
        "compare data --label group --permutations 100 -o edges.tsv",
        "connect data --method tangent -o graphs",
    ]:
        assert main([*line.split(), "-q"]) == 0, capsys.readouterr().err
    scores = pd.read_csv("scores.tsv", sep="\t").groupby("model")["auroc"].mean()
    assert (scores[["tangent", "robust-tangent"]] > 0.9).all()
    assert (pd.read_csv("predictions.tsv", sep="\t")["prediction"] == COHORT.labels).mean() > 0.9
    assert pd.read_csv("edges.tsv", sep="\t")["p_corrected"].min() < 0.05
    written = pd.read_csv("graphs/sub-00/func/sub-00_meas-tangent_relmat.tsv", sep="\t", index_col=0)
    assert_allclose(written, FunctionalConnectivity("tangent", output="matrix").fit_transform(GRAPHS)[0], atol=1e-5)


def correlations(n_scans, n_regions):
    return np.array([np.corrcoef(x) for x in np.random.default_rng(0).normal(size=(n_scans, n_regions, 80))])


def test_rounding_does_not_make_correlations_directed():
    matrices = correlations(12, 5)
    matrices[:, 0, 1] *= 1.0005
    assert len(compare_groups(as_graphs(matrices), np.arange(12) % 2, n_permutations=9)) == 10


def test_a_second_matrix_of_a_training_subject_is_a_leak():
    graphs = as_graphs([Scan(matrix, subject=k % 12) for k, matrix in enumerate(correlations(14, 5))])
    model = SignedGCNClassifier(network=False).fit(graphs[:12], np.arange(12) % 2)
    with pytest.warns(LeakWarning):
        model.predict(graphs[12:])


@pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
def test_regions_that_many_matrices_lack_change_no_other_tangent_feature():
    whole = correlations(30, 10)
    lacking = whole.copy()
    lacking[:, 8:] = lacking[:, :, 8:] = np.nan
    model = FunctionalConnectivity("robust tangent", output="matrix").fit(as_graphs([*whole[:15], *lacking[15:]]))
    with_them, without = (np.asarray(model.transform(as_graphs(matrices))) for matrices in (whole, lacking))
    np.testing.assert_allclose(without[:, :8, :8], with_them[:, :8, :8], atol=1e-5)
    assert np.corrcoef(with_them[:, 8, :8].ravel(), whole[:, 8, :8].ravel())[0, 1] > 0.9
