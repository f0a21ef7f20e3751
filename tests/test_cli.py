import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import ComBat, FeedbackConnectivity, FunctionalConnectivity, SVARDagConnectivity
from skconn.baselines import GeometricTangent
from skconn.benchmark import make_model, run_benchmark
from skconn.benchmark.scoring import metric_names
from skconn.cli import main
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.io import load_cohort, load_model, save_model

COHORT = make_cohort(n_scans=24, n_regions=6, n_frames=80, n_sites=2, random_state=0)
SIGNALS = [scan.signals.astype(float) for scan in COHORT.scans]
LABELS = np.array(["control", "autism"])[COHORT.labels]
METRICS = metric_names(are_numbers=False, has_sites=False)
AGE = np.array([20 + 10 * np.corrcoef(signals.T)[0, 1] for signals in SIGNALS])
REGIONS = ["=1+1", "b", "c", "d", "e", "f"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with the cohort in `data` as C-PAC writes it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    ids = 50000 + np.arange(len(SIGNALS))
    for subject, signals in zip(ids, SIGNALS, strict=True):
        np.savetxt(f"data/NYU_{subject:07d}_rois_ho.1D", signals, delimiter="\t")
    table = pd.DataFrame({"SUB_ID": ids, "diagnosis": LABELS, "code": COHORT.labels, "site": COHORT.sites})
    table = table.assign(age=AGE, iq=np.where(ids % 5, 2 * AGE + ids % 7, np.nan))
    table.to_csv("data/participants.tsv", sep="\t", index=False)
    return tmp_path


def skconn(line):
    return main(line.split())


def read(path):
    return pd.read_csv(path, sep="\t")


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skconn", "benchmark", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "--label" in done.stdout
    assert "numpy" not in done.stderr


def test_the_demo_needs_no_extras():
    extras = ["dask", "distributed", "matplotlib", "nibabel", "nilearn", "openpyxl", "skops"]
    done = run_python(
        f"import sys; sys.modules.update(dict.fromkeys({extras})); from skconn.cli import main; "
        "sys.exit(main(['benchmark', '--folds', '2']))"
    )
    rows = [line.split() for line in done.stdout.splitlines()[-2:]]
    assert [row[0] for row in rows] == ["tangent", "tbds"]
    assert all(float(row[1]) > 70 for row in rows)
    assert "Folds" in done.stderr


def test_a_folders_benchmark_equals_the_python_interfaces(capsys):
    read("data/participants.tsv")[::-1].to_csv("data/participants.tsv", sep="\t", index=False)
    assert skconn("benchmark data --label diagnosis --models tangent svar --folds 2 -o results.tsv") == 0
    expected = run_benchmark(SIGNALS[::-1], LABELS[::-1], ["tangent", "svar"], cv=2)
    np.testing.assert_allclose(read("results.tsv")[METRICS], expected[METRICS], rtol=1e-12)
    printed = capsys.readouterr().out
    assert "for class autism" in printed
    assert f"{100 * expected['auroc'][:2].mean():.1f} [" in printed


def test_sites_covariates_shares_and_store(folder):
    line = "benchmark data --label code --positive 0 --models tangent --covariates site --leave-out site"
    assert skconn(f"{line} --train-shares 0.5 1 --store folds -o results.tsv") == 0
    results = read("results.tsv")
    assert set(results["model"]) == {"tangent", "covariates"}
    assert set(results["fold"]) == set(COHORT.sites)
    assert set(results["positive"]) == {0}
    assert len(list((folder / "folds").iterdir())) == len(results) == 8


def test_a_failed_model_fails_the_command_after_the_results_are_out(capsys):
    read("data/participants.tsv").drop(columns="site").to_csv("data/participants.tsv", sep="\t", index=False)
    assert skconn("benchmark data --label diagnosis --models tangent covariates -o results.tsv -q") == 1
    assert read("results.tsv")["auroc"].count() == 5
    assert capsys.readouterr().err.startswith("skconn: error: covariates failed. ValueError: The scans carry no")


def test_connect_writes_each_scans_weights():
    assert skconn("connect data -o graphs --participants data/participants.tsv --n-lags 2") == 0
    expected = SVARDagConnectivity(n_lags=2, random_state=0).fit(SIGNALS).decompose(SIGNALS)
    weights = np.concatenate([expected.contemporaneous[:, None], expected.lagged], axis=1)
    edges = read("graphs/meas-svar_edges.tsv")
    found = np.zeros_like(weights)
    found[edges["subject"] - 50000, edges["lag"], edges["source"], edges["target"]] = edges["weight"]
    np.testing.assert_allclose(found, weights)
    stem = "graphs/sub-50003/func/sub-50003_atlas-ho_meas-svar_relmat"
    np.testing.assert_allclose(read(f"{stem}.tsv").set_index("source"), weights[3, 0])
    sidecar = json.loads(Path(f"{stem}.json").read_text())
    assert sidecar["Sources"] == ["bids:source:NYU_0050003_rois_ho.1D"]
    description = json.loads(Path("graphs/dataset_description.json").read_text())
    assert (description["DatasetType"], description["DatasetLinks"]) == ("derivative", {"source": "../data"})
    assert (sidecar["Directed"], sidecar["Parameters"]["n_lags"]) == (True, 2)


def test_connect_writes_the_verdicts_on_arrows(folder):
    signals = np.array([scan.signals for scan in make_cohort(8, 10, 100, loops=0.3, random_state=0).scans])
    np.save(folder / "stack.npy", signals)
    assert skconn("connect stack.npy -o graphs --method feedback") == 0
    model, edges = FeedbackConnectivity().fit(signals), read("graphs/meas-feedback_edges.tsv")
    assert 0 < model.decided_.sum() < model.edges_.sum()
    expected = (edges["lag"] == 0) & ~model.decided_[edges["source"], edges["target"]]
    np.testing.assert_array_equal(edges["undecided"], expected)


@pytest.mark.parametrize("method", ["correlation", "affinity"])
def test_connect_keeps_entities_apart_and_names_as_text(folder, method):
    names = ["a/sub-01_run-1_seg-x", "a/sub-01_run-2_seg-x", "a/sub-02_seg-x_early", "a/sub-02_seg-x_late"]
    for name, signals in zip(names, SIGNALS, strict=False):
        path = folder / "bids" / f"{name}_timeseries.tsv"
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(signals, columns=REGIONS).to_csv(path, sep="\t", index=False)
    assert skconn(f"connect bids -o graphs --method {method}") == 0
    edges = read(f"graphs/meas-{method}_edges.tsv")
    stems = ["sub-01_run-1_seg-x", "sub-01_run-2_seg-x", "sub-02_run-1_seg-x", "sub-02_run-2_seg-x"]
    assert edges["scan"].unique().tolist() == stems
    matrix = read(f"graphs/sub-02/func/{stems[3]}_meas-{method}_relmat.tsv")
    assert edges["source"][0] == matrix["source"][0] == matrix.columns[1] == "'=1+1"
    if method == "correlation":
        np.testing.assert_allclose(edges["weight"][:15], np.corrcoef(SIGNALS[0].T)[np.triu_indices(6, 1)])


def test_fit_then_predict(capsys):
    assert skconn("fit data --label diagnosis --model svar -o model.skops") == 0
    assert skconn("predict model.skops data -o predictions.tsv") == 0
    model, table = make_model("svar", random_state=0).fit(SIGNALS, LABELS), read("predictions.tsv")
    np.testing.assert_allclose(table[["probability_autism", "probability_control"]], model.predict_proba(SIGNALS))
    assert table["prediction"].tolist() == model.predict(SIGNALS).tolist()
    np.savetxt("other.txt", SIGNALS[0][:, :4])
    capsys.readouterr()
    assert skconn("predict model.skops other.txt -q") == 1
    assert "other.txt has 4 regions" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["benchmark data --models tangent --folds 2", "fit data --model tangent -o m.skops"])
def test_report(folder, line):
    assert skconn(f"{line} --label diagnosis --report report.html") == 0
    assert "autism" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("benchmark data --label diagnosis --models tangent --folds 2 -o out.tsv", "out.tsv"),
        ("fit data --label diagnosis --model tangent -o out.skops", "out.skops"),
        ("connect data --method tangent -o .", "meas-tangent_edges.tsv"),
    ],
)
def test_existing_output_is_kept_without_the_flag_and_noticed_before_any_work(folder, capsys, line, output):
    (folder / output).write_text("precious")
    assert skconn(line.replace("data", "absent")) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (folder / output).read_text() == "precious"
    assert skconn(f"{line} --overwrite") == 0
    assert (folder / output).read_bytes() != b"precious"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("benchmark data", "--label"),
        ("benchmark --label diagnosis", "No scans were named"),
        ("benchmark data --label weight", "no columns named 'weight'"),
        ("benchmark absent --label diagnosis --models tangnet", "Choose from: tangent"),
        ("benchmark absent --label diagnosis --device abacus", "Set --device cpu"),
        ("benchmark data --label diagnosis --leave-out site --repeats 2", "Omit --repeats with --leave-out"),
        ("fit data --label diagnosis --model bnt --covariates age -o model.skops", "bnt cannot use covariates"),
        ("fit data --label age --model bnt -o model.skops", "To regress a number, choose from: tangent"),
        ("fit data --label age --task classification -o model.skops", "To predict numbers, pass --task regression"),
        ("benchmark data --label age --task classification", "To predict numbers, pass --task regression"),
        ("benchmark data --label diagnosis --models cpm", "Pass --task regression"),
        ("benchmark absent --label age --store data/participants.tsv", "not a writable folder"),
        ("benchmark data --label age --leave-out site --permutations 9", "nor --permutations"),
        ("predict absent.skops data --versus other.skops", "Pass --label"),
        ("fit data --label diagnosis -o same.html --report same.html", "the same file"),
        ("predict sites.skops data", "0050000_rois_ho.1D has no covariate 'site'; it has []. Pass --covariates."),
        ("benchmark data --label diagnosis --positive adhd", "not among the labels"),
        ("benchmark data --label diagnosis --transpose", "NYU_0050000_rois_ho.1D has 6 usable frames"),
        ("benchmark -o results.json", "must end in .tsv or .csv"),
        ("benchmark -o data/participants.tsv/results.tsv", "not a writable folder"),
        ("fit . --label diagnosis -o model.skops", "Pass --participants"),
        ("connect absent -o graphs", "Found no scans"),
        ("connect data -o graphs --method tangent --n-lags 2", "belong to --method svar"),
        ("predict data/participants.tsv data", "is damaged"),
        ("predict graphs.skops data", "does not classify"),
    ],
)
def test_an_error_is_one_line(capsys, line, message):
    if "graphs.skops" in line:
        save_model(FunctionalConnectivity().fit(SIGNALS), "graphs.skops")
    if "sites.skops" in line:
        save_model(make_model("covariates").fit(COHORT.scans, LABELS), "sites.skops")
    assert skconn(f"{line} --quiet") == 1
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed


def test_transposed_files_are_refused_with_the_flag_that_reads_them(capsys):
    for index in range(2):
        np.savetxt(f"sub-{index}.txt", SIGNALS[index][index:].T)
    assert skconn("connect sub-*.txt -o graphs --method correlation") == 1
    assert "pass --transpose" in capsys.readouterr().err
    assert skconn("connect sub-*.txt -o graphs --method correlation --transpose") == 0


@pytest.mark.parametrize(
    "option",
    ["--label", "--folds 1", "--folds x", "--repeats 0", "--train-shares 30", "--seed -1", "--n-jobs 0"],
)
def test_a_usage_error_is_one_line_that_names_the_flag(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        skconn(f"benchmark absent {option}")
    (printed,) = capsys.readouterr().err.splitlines()
    assert option.split()[0] in printed


@pytest.mark.filterwarnings("always")
def test_a_warning_names_the_file_and_is_told_once(capsys):
    np.savetxt("data/NYU_0050012_rois_ho.1D", SIGNALS[12] * [1, 1, 0, 1, 1, 1])
    table = read("data/participants.tsv").assign(age=[np.nan, *range(23)])
    table.to_csv("data/participants.tsv", sep="\t", index=False)
    assert skconn("benchmark data --label diagnosis --models tangent --covariates age -q") == 0
    dead, unknown = capsys.readouterr().err.splitlines()
    assert dead.endswith("region 2 of data/NYU_0050012_rois_ho.1D.")
    assert "'age' counts as the training average" in unknown


def test_graphs_written_among_the_scans_are_not_read_as_scans():
    assert skconn("connect data -o data/graphs --participants data/participants.tsv") == 0
    assert len(load_cohort("data").scans) == len(SIGNALS)


def test_a_study_is_rerun_from_the_options_saved_beside_its_results(folder, monkeypatch):
    line = "benchmark data --label diagnosis --models tangent --folds 2 --seed 3 --confounds age -o out/results.tsv"
    assert main([*line.split(), "--exclude", "subject == 50001, 50002", "--exclude", "usable_frames < 9"]) == 0
    first = read("out/results.tsv")
    assert first["n_test"].sum() == 22
    assert "removal of confounds" in first["method"][0]
    assert read("out/results.tsv.excluded.tsv")["subject"].tolist() == [50001, 50002]
    monkeypatch.chdir(folder / "data")
    assert skconn("benchmark --config ../out/results.tsv.toml") == 1
    assert skconn("benchmark --config ../out/results.tsv.toml -o ../again.tsv") == 0
    pd.testing.assert_frame_equal(read("../again.tsv")[METRICS], first[METRICS])
    assert skconn("benchmark --config ../again.tsv.toml --label age --overwrite --confounds site") == 0
    assert set(read("../again.tsv")["target"]) == {"age"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fold = 2", "has the key 'fold'"),
        ("overwrite = true", "has the key 'overwrite'"),
        ("folds = 1", "folds in study.toml: must be at least 2"),
        ("unit = 'run'", "must be one of scan, subject"),
        ("transpose = 'no'", "true or false"),
        ("folds =", "cannot read study.toml"),
    ],
)
def test_a_file_of_options_is_checked_as_flags_are(capsys, text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        skconn("benchmark --config study.toml")
    assert message in capsys.readouterr().err


def test_scores_that_cannot_be_written_are_printed(monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert skconn("benchmark data --label diagnosis --models tangent --folds 2 -o results.tsv -q") == 1
    printed = capsys.readouterr()
    assert "No space left on device: 'results.tsv'" in printed.err
    assert repr(run_benchmark(SIGNALS, LABELS, "tangent", cv=2)["auroc"].tolist()[1]) in printed.out


@pytest.mark.parametrize("model", ["tangent", "svar", "tbds"])
@pytest.mark.parametrize("option", ["--covariates", "--confounds"])
def test_fit_uses_covariates_and_confounds_and_predict_reads_them_again(model, option):
    assert skconn(f"fit data --label diagnosis --model {model} {option} age -o model.skops") == 0
    assert skconn("predict model.skops data -o predictions.tsv") == 0
    scans = load_cohort("data", "data/participants.tsv", covariates=["age"]).scans
    expected = make_model(model, 0, **{option[2:]: ["age"]}).fit(scans, LABELS).predict_proba(scans)
    np.testing.assert_allclose(read("predictions.tsv")["probability_autism"], expected[:, 0])
    assert not np.allclose(expected, make_model(model, 0).fit(scans, LABELS).predict_proba(scans))


def test_combat_finds_the_site_in_fit_and_in_predict():
    assert skconn("fit data --label diagnosis --model tangent --combat -o model.skops") == 0
    assert skconn("predict model.skops data -o predictions.tsv") == 0
    scans = load_cohort("data", "data/participants.tsv", covariates=["site"]).scans
    expected = make_pipeline(ComBat(GeometricTangent()), LogisticRegression()).fit(scans, LABELS).predict_proba(scans)
    np.testing.assert_allclose(read("predictions.tsv")["probability_autism"], expected[:, 0])


def test_a_number_is_regressed_and_scored_on_another_cohort_beside_another_model(capsys):
    for name in "cpm", "tangent":
        assert skconn(f"fit data --label age --model {name} --exclude subject>50011 -o {name}.skops") == 0
    capsys.readouterr()
    assert skconn("predict cpm.skops data --exclude subject<=50011 --label age --versus tangent.skops -o ages.tsv") == 0
    table, predicted = read("ages.tsv"), load_model("cpm.skops").predict(SIGNALS[12:])
    np.testing.assert_allclose(table["gap"], predicted - AGE[12:])
    printed = capsys.readouterr().out
    assert "vs tangent.skops" in printed
    assert f"{np.corrcoef(predicted, AGE[12:])[0, 1]:.3f} [" in printed


def test_a_baseline_predicts_without_the_confounds_that_it_trained_with():
    assert skconn("fit data --label age --model cpm --confounds site -o model.skops") == 0
    assert skconn("predict model.skops data/NYU_0050000_rois_ho.1D -o new.tsv") == 0
    assert read("new.tsv")["prediction"].item() == pytest.approx(load_model("model.skops").predict(SIGNALS[:1]).item())


def test_compare_names_regions_and_equals_the_python_interface():
    pd.DataFrame({"name": list("abcdef"), "network": list("xxxyyy")}).to_csv("regions.csv", index=False)
    line = "compare data --method correlation --regions regions.csv --permutations 99"
    assert skconn(f"{line} --label diagnosis --covariates site -o edges.tsv") == 0
    graphs = FunctionalConnectivity(output="matrix").fit_transform(SIGNALS)
    expected = compare_groups(graphs, LABELS, sites=COHORT.sites, n_permutations=99, random_state=0)
    columns = ["source_index", "target_index", "statistic"]
    np.testing.assert_allclose(read("edges.tsv")[columns], expected[columns], rtol=1e-4)
    assert skconn(f"{line} --label age -o ages.tsv") == 0
    assert read("ages.tsv").loc[0, ["source", "target", "contrast"]].tolist() == ["a", "b", "with age"]


def test_many_numbers_get_intervals_and_a_model_adapts_to_a_site():
    assert skconn("fit data --label age --label iq --confounds site --exclude site==site_0 -o model.skops") == 0
    assert skconn("predict model.skops data --adapt --coverage 0.5 -o new.tsv") == 0
    scans, model = load_cohort("data", "data/participants.tsv", covariates=["site"]).scans, load_model("model.skops")
    unadapted, table = model.predict(scans), read("new.tsv")
    assert table["target"].tolist() == ["age", "iq"] * 24
    np.testing.assert_allclose(table["prediction"], model.adapt(scans).predict(scans).ravel())
    np.testing.assert_allclose(table["upper"], model.predict_interval(scans, 0.5)[1].ravel())
    assert not np.allclose(table["prediction"], unadapted.ravel())


def test_several_atlases_run_through_every_command(folder):
    for subject, signals in enumerate(SIGNALS, 50000):
        np.savetxt(f"data/NYU_{subject:07d}_rois_aal.1D", signals[:, :3] + signals[:, 3:], delimiter="\t")
    options = "data --atlas aal ho --label diagnosis"
    line = f"benchmark {options} --models tangent tbds --confounds site --covariates age --folds 2 -o results.tsv"
    assert skconn(line) == 0
    assert read("results.tsv")["auroc_within_sites"].count() == 6
    assert skconn(f"fit {options} --model svar --n-jobs 2 -o model.skops --report report.html") == 0
    assert all(f"Edges in {atlas}: autism - control" in Path("report.html").read_text() for atlas in ["aal", "ho"])
    assert skconn(f"predict model.skops {options} -o predictions.tsv") == 0
    X = load_cohort("data", atlas=["aal", "ho"]).scans
    expected = make_model("svar", 0, atlases=True).fit(X, LABELS).predict_proba(X)[:, 0]
    np.testing.assert_allclose(read("predictions.tsv")["probability_autism"], expected)
    assert skconn(f"compare {options} --permutations 9 -o edges.tsv") == 0
    assert set(read("edges.tsv")["atlas"]) == {"aal", "ho"}


@pytest.mark.parametrize(("label", "model"), [("diagnosis", "tangent"), ("age", "cpm")])
def test_scores_are_tested_against_chance(capsys, label, model):
    assert skconn(f"benchmark data --label {label} --models {model} --folds 2 --permutations 9") == 0
    assert capsys.readouterr().out.endswith("p = 0.1\n")
