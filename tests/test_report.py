from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import ConfoundRemover, FunctionalConnectivity, Graphs, Scan, SignedGCNClassifier, TaskAwareDagPipeline
from skconn.benchmark import make_model, run_benchmark, score_models
from skconn.benchmark.cohort import check_cohort
from skconn.datasets import make_cohort
from skconn.io import exclude_scans
from skconn.report import write_report
from skconn.report.cohort import other_covariates

MARKUP = '"><script>$\\x{$</script>&amp;é'


class Page(HTMLParser):
    """A report's tags, links, text, and the cells of its tables by id."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.tables, self.cell = set(), [], "", {}, None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self.rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(self.cell)
            self.cell = None

    def handle_data(self, data):
        self.text += data
        if self.cell is not None:
            self.cell += data


@pytest.fixture
def report(tmp_path):
    def write(*arguments, **options):
        write_report(tmp_path / "report.html", *arguments, **options)
        return Page(tmp_path / "report.html")

    return write


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(40, 6, effect_size=4, n_effect_edges=1, n_sites=2, random_state=0)


def linear(connectivity):
    return make_pipeline(connectivity, LogisticRegression(alpha=3.5))


def test_a_fitted_model_is_scored_beside_the_baseline_and_its_planted_edge_leads(report, cohort):
    model = linear(ConfoundRemover(FunctionalConnectivity("partial correlation", output="vector"), "site"))
    page = report(cohort.scans, cohort.labels, model=model.fit(cohort.scans, cohort.labels))
    expected = run_benchmark(cohort.scans, cohort.labels, {"this model": model}, verbose=0)["auroc"].mean()

    scores = {row[0]: row[1] for row in page.tables["scores"][1:]}
    assert set(scores) == {"this model", "tangent", "covariates"}
    assert scores["this model"].startswith(f"{expected:.3f}")
    assert set(page.tables["edges"][1][:3:2]) == {cohort.region_names[i] for i in cohort.effect_edges[0]}
    for phrase in [
        "alpha: 3.5",
        "kind: partial correlation",
        "5 stratified folds",
        f"numpy {np.__version__}",
        "subjects of one site",
    ]:
        assert phrase in page.text
    assert model[0].connectivity_.output == "vector"
    assert "pairs" not in page.tables


def test_an_effect_between_regions_that_the_dag_does_not_link_is_found(report):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    scans = rng.normal(size=(200, 60, 6))
    scans[:, :, 1] += scans[:, :, 0]
    scans[:, :, 4] += 0.06 * (2 * labels - 1)[:, np.newaxis] * scans[:, :, 2]
    page = report(scans, labels)
    assert [set(row[:3:2]) for row in page.tables["edges"][1:]] == [{"0", "1"}]
    assert page.tables["pairs"][1][:3] == ["2", "—", "4"]
    assert float(page.tables["pairs"][1][-1]) < 0.01


def test_a_task_aware_models_edges_are_tested_unshaped(report, cohort):
    model = TaskAwareDagPipeline(classifier=SignedGCNClassifier(max_epochs=2), n_rounds=1, shaping="labels")
    model.set_params(random_state=0).fit(cohort.scans, cohort.labels)
    results = run_benchmark(cohort.scans, cohort.labels, ["tangent"], cv=2, verbose=0)
    page = report(cohort.scans, cohort.labels, results=results, model=model)
    assert page.tables["edges"] == report(cohort.scans, cohort.labels, overwrite=True).tables["edges"]


def test_users_text_stays_text_and_the_page_loads_nothing(report, cohort):
    names, labels = [f"{MARKUP}{i}" for i in range(6)], np.array(["a", f"z{MARKUP}"])[cohort.labels]
    scans = [
        replace(scan, region_names=names, subject=f"{MARKUP}{i}", covariates={MARKUP: f"{MARKUP}{i // 20}"})
        for i, scan in enumerate(cohort.scans)
    ]
    scans[0] = replace(scans[0], signals=scans[0].signals * [0, 1, 1, 1, 1, 1])
    models = {
        MARKUP: linear(FunctionalConnectivity(output="vector")),
        "failing": linear(FunctionalConnectivity(MARKUP)),
    }
    with pytest.warns(Warning, match="failed|dead regions"):
        results, predictions = run_benchmark(
            scans, labels, models, cv=2, train_shares=[0.5, 1], return_predictions=True
        )

    page = report(scans, labels, results=results, predictions=predictions, networks=[MARKUP] * 3 + ["b"] * 3)

    assert "script" not in page.tags
    assert {link[:15] for link in page.links} == {"data:image/png;"}
    assert all(any(MARKUP in cell for cell in rows[1] + rows[0]) for rows in page.tables.values())
    assert "failing failed in 2 folds" in page.text


def test_censored_frames_dead_regions_and_rescaled_copies_are_listed(report):
    signals = np.random.default_rng(0).normal(size=(12, 30, 4))
    signals[2, 4:9], signals[5, :, 3], signals[8] = np.nan, 7, 3 * signals[1] + 100
    signals[7, :, 3] = 0
    scans = [Scan(scan, covariates={"sex": 1 + index // 8}) for index, scan in enumerate(signals)]
    with pytest.warns(UserWarning, match="copies"):
        page = report(scans, np.arange(12) % 2)
    assert ["Usable frames", "25 to 30", "30"] in page.tables["cohort"]
    assert page.tables["cohort"][-2:] == [["sex: 1", "4", "4"], ["sex: 2", "2", "2"]]
    assert page.tables["dead"][1:] == [["3", "0", "2"]]
    assert page.tables["copies"][1:] == [["scan 8", "scan 1"]]
    assert "edges" in page.tables


def test_one_contrast_runs_through_a_study_with_exclusions_and_left_out_sites(report, cohort):
    study = exclude_scans(cohort, f"subject == {cohort.scans[0].subject}")
    labels = np.array(["control", "autism"])[study.labels]
    options = {"leave_out": "site", "positive": "control", "return_predictions": True}
    results, predictions = run_benchmark(study.scans, labels, "tangent", **options)
    page = report(study.scans, labels, results=results, predictions=predictions, excluded=study.excluded)
    assert "autism - control" not in page.text
    assert page.tables["edges"][1][3] == "control - autism"
    assert [row[1] for row in page.tables["scores-by-site"][1:]] == [f"{score:.3f}" for score in results["auroc"]]
    assert [row[0] for row in page.tables["motion"][1:]] == ["All subjects", "Held out, before", "Held out, after"]
    for phrase in ["2 left-out sites", "after excluding 1 scan with subject ==", "adjusted for age and motion"]:
        assert phrase in page.text


def test_numbers_on_another_cohort(report, cohort):
    score = pd.Series(cohort.labels + np.random.default_rng(0).normal(0, 0.2, 40), name="symptoms")
    model = make_model("tangent", task="regression").fit(cohort.scans[:10], score[:10])
    results, predictions = score_models(cohort.scans[10:], score[10:], model, return_predictions=True)
    page = report(cohort.scans[10:], score[10:], results=results, predictions=predictions)
    assert page.tables["scores"][0] == ["Model", "Target", "r", "r within sites", "R²", "MAE"]
    assert set(page.tables["edges"][1][:3:2]) == {cohort.region_names[i] for i in cohort.effect_edges[0]}
    assert "Edges: with symptoms" in page.text
    assert "bootstrap over the test subjects" in page.text


def test_edges_that_cannot_be_tested_leave_the_rest_of_the_report(report, cohort):
    scans = [Scan(scan.signals, covariates={"site": y}) for scan, y in zip(cohort.scans, cohort.labels, strict=True)]
    page = report(scans, cohort.labels)
    assert "No site has two labels" in page.text
    assert list(page.tables) == ["cohort", "sites"]
    assert page.tables["sites"][2][:3] == ["1", "0", "20"]
    assert "site predicts the label (AUROC 1.00)" in page.text


def test_an_existing_file_is_kept(report, cohort, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(FileExistsError):
        report(cohort.scans, cohort.labels)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_an_arrow_is_shown_only_where_its_direction_is_decided(report):
    weights, y = np.random.default_rng(0).normal(size=(40, 4, 4)) * np.tri(4, k=-1), np.arange(40) % 2
    weights[:, 1, 0] += 6 * y
    weights[:, 3, 2] += 3 * y
    decided = np.zeros((4, 4), bool)
    decided[3, 2] = True
    page = report(Graphs.from_array(weights, decided=decided), y)
    assert [row[:3] for row in page.tables["edges"][1:3]] == [["1", "—?", "0"], ["3", "→", "2"]]
    assert "direction is undecided" in page.text


def test_the_baseline_of_covariates_never_gets_the_target():
    scans = make_cohort(20, 4, 40, random_state=0).scans
    cohort = check_cohort(scans, [scan.covariates["age"] for scan in scans], task="regression")
    assert other_covariates(cohort) == [name for name in scans[0].covariates if name != "age"]
