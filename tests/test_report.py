from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import ConfoundRemover, FunctionalConnectivity, Scan, SignedGCNClassifier, TaskAwareDagPipeline
from skconn.benchmark import run_benchmark
from skconn.datasets import make_cohort
from skconn.report import write_report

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
    return make_pipeline(connectivity, LogisticRegression(C=3.5))


def test_a_fitted_model_is_scored_beside_the_baseline_and_its_planted_edge_leads(report, cohort):
    model = linear(ConfoundRemover(FunctionalConnectivity("partial correlation", output="vector"), "site"))
    page = report(cohort.scans, cohort.labels, model=model.fit(cohort.scans, cohort.labels))
    expected = run_benchmark(cohort.scans, cohort.labels, {"this model": model}, verbose=0)["auroc"].mean()

    scores = {row[0]: row[1] for row in page.tables["scores"][1:]}
    assert set(scores) == {"this model", "tangent", "covariates"}
    assert scores["this model"].startswith(f"{expected:.3f}")
    assert set(page.tables["edges"][1][:3:2]) == {cohort.region_names[i] for i in cohort.effect_edges[0]}
    for phrase in ["C=3.5", "kind='partial correlation'", f"numpy {np.__version__}", "subjects of one site"]:
        assert phrase in page.text
    assert model[0].connectivity_.output == "vector"


def test_a_task_aware_models_edges_are_tested_unshaped(report, cohort):
    model = TaskAwareDagPipeline(classifier=SignedGCNClassifier(max_epochs=2), n_rounds=1, shaping="labels")
    model.set_params(random_state=0).fit(cohort.scans, cohort.labels)
    results = run_benchmark(cohort.scans, cohort.labels, ["tangent"], cv=2, verbose=0)
    page = report(cohort.scans, cohort.labels, results=results, model=model)
    assert page.tables["edges"] == report(cohort.scans, cohort.labels, overwrite=True).tables["edges"]
    assert "Losses while" in page.text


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
        results = run_benchmark(scans, labels, models, cv=2, train_shares=[0.5, 1], verbose=0)

    page = report(scans, labels, results=results, networks=[MARKUP] * 3 + ["b"] * 3)

    assert "script" not in page.tags
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 4
    assert all(any(MARKUP in cell for cell in rows[1] + rows[0]) for rows in page.tables.values())
    assert "failing failed in 2 folds" in page.text
    assert "did not include the baseline" in page.text


def test_censored_frames_dead_regions_and_rescaled_copies_are_listed(report):
    signals = np.random.default_rng(0).normal(size=(12, 30, 4))
    signals[2, 4:9], signals[5, :, 3], signals[8] = np.nan, 7, 3 * signals[1] + 100
    page = report(signals, np.arange(12) % 2)
    assert [[row[0], *row[3:]] for row in page.tables["quality"][1:]] == [
        ["2", "5 of 30", "", ""],
        ["5", "0 of 30", "3", ""],
        ["8", "0 of 30", "", "1"],
    ]
    assert "edges" in page.tables


def test_edges_that_cannot_be_tested_leave_the_rest_of_the_report(report, cohort):
    scans = [Scan(scan.signals, covariates={"site": y}) for scan, y in zip(cohort.scans, cohort.labels, strict=True)]
    page = report(scans, cohort.labels)
    assert "No site has two labels" in page.text
    assert list(page.tables) == ["cohort"]
    assert ["site: 1", "0", "20"] in page.tables["cohort"]


def test_scans_with_missing_covariates_are_counted_and_left_out(report, cohort):
    page = report([replace(cohort.scans[0], covariates={}), *cohort.scans[1:]], cohort.labels)
    assert "leaves out 1 scan with missing covariates" in page.text
    assert "edges" in page.tables


def test_an_existing_file_is_kept(report, cohort, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(FileExistsError):
        report(cohort.scans, cohort.labels)
    assert (tmp_path / "report.html").read_text() == "mine"
