import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import ArrowStyle
from numpy.testing import assert_allclose, assert_array_equal

from skconn import AffinityConnectivity
from skconn.benchmark import summarize
from skconn.data.graphs import Graphs
from skconn.inspection import compare_groups, qc_fc
from skconn.plotting import (
    BenchmarkDisplay,
    ChannelNetworkDisplay,
    ConnectomeDisplay,
    HistoryDisplay,
    LearningCurveDisplay,
    MatrixDisplay,
    MotionDisplay,
    ReconstructionDisplay,
    WeightDistributionDisplay,
)
from skconn.plotting.inputs import mean_matrix

FORMULA = r"_$\broken{$"
POSITIONS = np.array([[-45, -60, 10], [40, 35, 30], [0, -20, 60], [30, -80, 0]])
NETWORKS = ["b", FORMULA, "b", FORMULA]
GRAPHS = np.random.default_rng(0).normal(size=(20, 3, 4, 4))
LABELS = np.arange(20) % 2
HISTORY = [{"fold": f, "epoch": e, "train_loss": 1 / e, "valid_loss": f + e} for f in (0, 1) for e in (1, 2, 3)]


@pytest.fixture(autouse=True)
def no_windows():
    plt.close("all")
    with matplotlib.rc_context({"backend": "agg"}):
        yield
    plt.close("all")


def make_results():
    rows = [
        {"model": model, "train_share": share, "fold": fold, "auroc": base + share / 10 + fold / 100}
        for model, base in [(FORMULA, 0.7), ("tangent", 0.6)]
        for share in (1.0, 0.2)
        for fold in range(4)
    ]
    others = ["accuracy", "balanced_accuracy", "sensitivity", "specificity", "fit_time", "predict_time"]
    return pd.DataFrame(rows).assign(repeat=0, n_train=30, n_test=10, error=None, **dict.fromkeys(others, 0.5))


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: MatrixDisplay.from_graphs(GRAPHS, networks=NETWORKS, ax=ax),
        lambda ax: MatrixDisplay(np.zeros((4, 4)), region_names=NETWORKS).plot(ax),
        lambda ax: ConnectomeDisplay(GRAPHS[0, 0], POSITIONS, networks=NETWORKS).plot(ax, views=["coronal"]),
        lambda ax: ConnectomeDisplay(np.zeros((4, 4)), POSITIONS).plot(ax),
        lambda ax: WeightDistributionDisplay.from_graphs({FORMULA: GRAPHS, "empty": 0 * GRAPHS}, ax=ax),
        lambda ax: ChannelNetworkDisplay.from_edges(compare_groups(GRAPHS, LABELS), NETWORKS, ax=ax),
        lambda ax: ReconstructionDisplay(GRAPHS[:, 0, 0], GRAPHS[:, 0, 1], region_names=NETWORKS).plot(ax),
        lambda ax: BenchmarkDisplay.from_results(make_results(), ax=ax),
        lambda ax: LearningCurveDisplay.from_results(make_results(), ax=ax),
        lambda ax: HistoryDisplay(HISTORY).plot(ax),
        lambda ax: MotionDisplay({FORMULA: qc_fc(GRAPHS, np.arange(20))}).plot(ax),
        lambda ax: MatrixDisplay.from_edges(compare_groups(GRAPHS, LABELS, level="networks", networks=NETWORKS), ax=ax),
    ],
)
def test_displays_use_the_given_axis_take_any_name_and_change_nothing_else(draw):
    style, ax = matplotlib.rcParams.copy(), Figure().subplots()
    display = draw(ax)
    ax.figure.draw_without_rendering()
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert {key for key in style if matplotlib.rcParams[key] != style[key]} <= {"backend_fallback"}
    assert not plt.get_fignums()


@pytest.mark.parametrize(("source", "target"), [(0, 1), (1, 0)])
@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_an_arrow_planted_from_i_to_j_is_drawn_from_i_to_j(source, target, weight):
    matrix = np.zeros((4, 4))
    matrix[source, target] = weight
    display = ConnectomeDisplay(matrix, POSITIONS).plot(views=["axial", "sagittal", "coronal"])
    display.figure_.draw_without_rendering()
    for view, columns in {"axial": [0, 1], "sagittal": [1, 2], "coronal": [0, 2]}.items():
        [arrow] = display.arrows_[view]
        vertices = arrow.get_path().vertices
        tail, head = vertices[0], vertices[-4:-1]  # The shaft comes first, and the closed triangle last.
        assert len(vertices) > 3
        assert_allclose(tail, POSITIONS[source, columns], atol=3)
        assert_allclose(head.mean(axis=0), POSITIONS[target, columns], atol=6)


def test_a_symmetric_matrix_gets_its_strongest_pairs_without_heads():
    matrix = np.array([[9, 1, -4, 0], [1, 9, 2, 0], [-4, 2, 9, 0], [0, 0, 0, 9]])
    display = ConnectomeDisplay(matrix, POSITIONS, n_edges=2).plot()
    assert display.edges_.tolist() == [[1, 2], [0, 2]]
    assert type(display.arrows_["axial"][0].get_arrowstyle()) is ArrowStyle.Curve


def test_each_group_gets_its_own_edges_on_one_scale():
    graphs = np.zeros((20, 4, 4))
    graphs[LABELS == 0, 2, 3], graphs[LABELS == 1, 1, 0] = 1, 2
    displays = ConnectomeDisplay.from_groups(graphs, np.array(["x", "y"])[LABELS], POSITIONS)
    assert {label: display.edges_.tolist() for label, display in displays.items()} == {"x": [[2, 3]], "y": [[1, 0]]}
    assert displays["x"].arrows_["axial"][0].get_linewidth() < displays["y"].arrows_["axial"][0].get_linewidth()


def test_the_matrix_has_sources_in_rows_ordered_by_network():
    table = compare_groups(GRAPHS, LABELS, n_permutations=1)
    display = MatrixDisplay.from_edges(table, value="difference", channel=1, networks=["b", "a", "b", "a"])
    difference = GRAPHS[1::2, 1].mean(axis=0) - GRAPHS[::2, 1].mean(axis=0)
    assert_allclose(display.image_.get_array(), difference[np.ix_([1, 3, 0, 2], [1, 3, 0, 2])], atol=1e-6)
    assert [(label.get_text(), label.get_position()[1]) for label in display.ax_.get_yticklabels()] == [
        ("a", 0.5),
        ("b", 2.5),
    ]
    assert display.ax_.get_ylabel() == "Source"


@pytest.mark.parametrize("networks", [None, np.repeat(list("ABCDEFG"), [90, 2, 2, 2, 30, 72, 2])])
def test_labels_do_not_overlap_at_200_regions(networks):
    names = [f"Frontal_Sup_Medial_{index}" for index in range(200)]
    display = MatrixDisplay(np.eye(200, k=1), region_names=names, networks=networks).plot()
    display.figure_.draw_without_rendering()
    for labels in (display.ax_.get_xticklabels(), display.ax_.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_benchmark_plots_show_the_summarys_intervals():
    summary = summarize(make_results())
    bars = BenchmarkDisplay(summary).plot().errorbar_.lines[2][0].get_segments()
    expected = summary.query("train_share == 1").sort_values("auroc")[["auroc_low", "auroc_high"]]
    assert_allclose(np.array(bars)[..., 0], expected)
    assert_allclose(
        LearningCurveDisplay(summary).plot().errorbars_["tangent"].lines[0].get_ydata().astype(float), [0.635, 0.715]
    )


def test_history_has_a_line_a_fold():
    lines = HistoryDisplay(HISTORY).plot().lines_["valid_loss"]
    assert_array_equal([line.get_ydata() for line in lines], [[1, 2, 3], [2, 3, 4]])


@pytest.mark.filterwarnings("error")
def test_reconstruction_runs_from_best_to_worst_around_gaps_and_dead_regions():
    measured, noise = np.random.default_rng(0).normal(size=(2, 200, 4))
    reconstructed = measured + noise * [1, 0, 0.1, 5]
    measured[:3], measured[:, 1] = np.nan, 0
    display = ReconstructionDisplay(measured, reconstructed).plot()
    assert display.regions_.tolist() == [2, 0, 3]
    assert display.correlations_[0] == pytest.approx(np.corrcoef(measured[3:, 0], reconstructed[3:, 0])[0, 1])


def test_an_affinity_models_reconstruction_and_history_are_drawn():
    scans = np.random.default_rng(0).normal(size=(6, 60, 4))
    model = AffinityConnectivity(2, max_epochs=2, random_state=0).fit(scans[1:])
    display = ReconstructionDisplay.from_estimator(model, scans[0])
    assert_allclose(display.correlations_, model.reconstruct(scans[:1]).correlation[0], atol=1e-6)
    assert len(HistoryDisplay.from_estimator(model).lines_["train_loss"][0].get_xdata()) == 2


@pytest.fixture(scope="module")
def two_edges_differ():
    graphs = np.random.default_rng(0).normal(size=(20, 50, 50))
    graphs[LABELS == 0, 3, 40] += 9
    graphs[LABELS == 0, 45, 7] -= 6
    names = [f"{FORMULA} {index}" for index in range(50)]
    labels = np.array([FORMULA, "control"])[LABELS]
    return compare_groups(graphs, labels, region_names=names, n_permutations=99, random_state=0)


def test_the_brain_shows_the_edges_that_differ_with_names_a_scale_and_no_head_where_undecided(two_edges_differ):
    table = two_edges_differ.assign(undecided=two_edges_differ["source_index"] == 45)
    display = ConnectomeDisplay.from_edges(table, np.random.default_rng(0).uniform(-50, 50, (50, 3)))
    display.figure_.draw_without_rendering()
    assert display.edges_.tolist() == [[45, 7], [3, 40]]
    assert [type(arrow.get_arrowstyle()) for arrow in display.arrows_["axial"]] == [
        ArrowStyle.Curve,
        ArrowStyle.CurveFilledB,
    ]
    assert [line.split()[-1] for line in display.key_.get_text().splitlines()] == ["3", "7", "40", "45"]
    assert " - control" in display.legend_.get_title().get_text()
    scale = {handle.get_label(): handle.get_linewidth() for handle in display.legend_.legend_handles}
    assert scale[f"{table['effect_size'].max():.2g}"] == pytest.approx(
        display.arrows_["axial"][1].get_linewidth(), 0.05
    )
    assert not len(ConnectomeDisplay.from_edges(table[2:], np.zeros((50, 3))).edges_)


def test_a_few_rows_are_shown_among_their_own_regions_and_p_values_as_signed_logarithms(two_edges_differ):
    display = MatrixDisplay.from_edges(two_edges_differ.query("p_corrected <= 0.05"), value="p_corrected")
    display.figure_.draw_without_rendering()
    assert display.order_.tolist() == [3, 7, 40, 45]
    assert_allclose(display.image_.get_array()[[0, 3], [2, 1]], [2, -2])
    assert " - control" in display.colorbar_.ax.get_ylabel()
    assert np.argwhere(MatrixDisplay.from_edges(two_edges_differ).marked).tolist() == [[3, 40], [45, 7]]


def test_a_dead_region_does_not_lower_a_mean_or_count_as_zeros():
    live = np.c_[LABELS == 0, np.ones((20, 3), bool)]
    graphs = Graphs.from_array(1.0 * live[:, :, None] * live[:, None], live=live)
    assert_allclose(MatrixDisplay.from_graphs(graphs).matrix, 1)
    assert WeightDistributionDisplay.from_graphs(graphs).weights["Edges"].all()


def test_a_mean_matrix_leaves_out_whatever_dead_regions_hold():
    live = np.array([[True, True], [True, False], [True, True]])
    graphs = Graphs.from_array(np.array([1.0, 50.0, 3.0])[:, None, None] * np.ones((2, 2)), live=live)
    assert mean_matrix(graphs, 0).tolist() == [[18, 2], [2, 2]]
