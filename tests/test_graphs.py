"""Graphs behave as arrays, and remember their scans."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, Graphs, Scan, SignedGCNClassifier, SVARDagConnectivity
from skconn.data.blocks import Block, Layout
from skconn.datasets import make_cohort

pytestmark = pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
NAMES = list("abcd")


@pytest.fixture(scope="module")
def original():
    signals = np.array(make_cohort(4, 4, 60, random_state=0).scans) * [1, 2, 3, 4]
    signals[1, :, 2] = 0
    scans = [Scan(scan, NAMES, subject=f"person {index}") for index, scan in enumerate(signals)]
    return SVARDagConnectivity().fit_transform(scans)


@pytest.fixture
def graphs(original):
    return original.copy()


def people(graphs):
    return [int(record.subject[-1]) for record in graphs.scans]


@pytest.mark.parametrize(
    ("operation", "kept"),
    [
        (lambda g: g[:, 0], [0, 1, 2, 3]),
        (lambda g: g[:, :2], [0, 1, 2, 3]),
        (lambda g: g[..., -1, :, :], [0, 1, 2, 3]),
        (lambda g: g[::-2], [3, 1]),
        (lambda g: g[[2, 2, 0]], [2, 2, 0]),
        (lambda g: g[np.arange(4) > 1, 1], [2, 3]),
        (lambda g: g[:, 0][:, None], [0, 1, 2, 3]),
        (lambda g: g[:, 0] + 2 * np.abs(g[:, 1]), [0, 1, 2, 3]),
        (lambda g: np.clip(g, 0, 1).round(2), [0, 1, 2, 3]),
        (lambda g: g.astype(float), [0, 1, 2, 3]),
        (lambda g: np.concatenate([g[[3]], g[:2]]), [3, 0, 1]),
        (lambda g: np.take(g, [1, 0], axis=0), [1, 0]),
        (lambda g: np.delete(g, 1, axis=0), [0, 2, 3]),
        (lambda g: g.mean(axis=1), [0, 1, 2, 3]),
        (lambda g: np.sum(g[:, :2], axis=1), [0, 1, 2, 3]),
        (lambda g: (g + g.swapaxes(-1, -2)) / 2, [0, 1, 2, 3]),
        (lambda g: g[:, 0].transpose(0, 2, 1), [0, 1, 2, 3]),
        (lambda g: train_test_split(g, shuffle=False)[1], [3]),
        (lambda g: pickle.loads(pickle.dumps(g)), [0, 1, 2, 3]),
        (lambda g: (g != 0).astype(float), [0, 1, 2, 3]),
        (lambda g: np.where(g > 0, g, 0), [0, 1, 2, 3]),
        (lambda g: np.around(g.mT, 1), [0, 1, 2, 3]),
        (lambda g: np.amax(g, axis=1), [0, 1, 2, 3]),
        (lambda g: np.compress([0, 1, 1, 0], g, axis=0), [1, 2]),
        (lambda g: np.array_split(g, 2)[1], [2, 3]),
        (lambda g: np.append(g[2:], g[:1], axis=0), [2, 3, 0]),
        (lambda g: np.stack([g[:, 2], g[:, 0]], axis=1), [0, 1, 2, 3]),
        (lambda g: np.concatenate([g[:, 2:], g[:, :2]], axis=1), [0, 1, 2, 3]),
        (lambda g: np.concatenate([g[:1], 2 * g[1:2]], dtype=float), [0, 1]),
        (copy.copy, [0, 1, 2, 3]),
        (copy.deepcopy, [0, 1, 2, 3]),
        (np.copy, [0, 1, 2, 3]),
    ],
)
def test_subjects_and_dead_regions_survive(graphs, operation, kept):
    array = np.array(graphs.copy())
    result = operation(graphs)
    assert_array_equal(np.asarray(result), operation(array))
    assert people(result) == kept
    assert_array_equal(result.live[:, 2], np.array(kept) != 1)


@pytest.mark.parametrize(
    "operation",
    [
        lambda g: g[0],
        lambda g: g[1, :, :, :],
        lambda g: g[:, 0, 1],
        lambda g: g[g > 0],
        lambda g: g.mean(axis=0),
        lambda g: g[:, 0].T,
        lambda g: g[:, 0].swapaxes(0, 1),
        lambda g: g.reshape(4, -1),
        lambda g: np.stack(list(g)),
        lambda g: np.einsum("scij->sij", g),
        lambda g: np.ones(g.shape)[g > 0],
        lambda g: np.concatenate([g, g], axis=2),
    ],
)
def test_other_results_are_plain_arrays(graphs, operation):
    array = np.array(graphs.copy())
    result = operation(graphs)
    assert type(result) is np.ndarray
    assert_array_equal(result, operation(array))


def test_a_choice_of_regions_keeps_their_names_and_deaths(graphs):
    chosen = graphs[:, 0, 1:3, 1:3]
    assert chosen.scans[0].region_names == ("b", "c")
    assert chosen.live.tolist()[:2] == [[True, True], [True, False]]


def test_writes_reach_the_blocks_and_no_copy(graphs):
    twin = graphs.copy()
    for graph in graphs:
        np.fill_diagonal(graph[2], 7)
    graphs[:, 0] *= 0
    assert (graphs.blocks["nodes"].values[:, ::5] == 7).all()
    assert not graphs.blocks["edges"].values.any()
    assert twin[:, 0].any()


def zero_in_place(graphs):
    graphs[0][:] = 0
    return graphs


@pytest.mark.parametrize("edit", [lambda g: g * 0, lambda g: np.clip(g, 0, 1)[1:], zero_in_place])
def test_no_other_block_outlives_a_change_of_values(graphs, edit):
    assert "neighbours" in np.nan_to_num(graphs)[1:].astype(float).blocks
    blocks = edit(graphs).blocks
    assert list(blocks) == ["edges", "lags", "nodes"]
    assert blocks["nodes"].share == 1


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_shuffling_in_place_is_refused_and_loses_nothing(graphs, original):
    with pytest.raises(ValueError, match=r"graphs\[order\]"):
        np.random.default_rng(0).shuffle(graphs)
    assert_array_equal(graphs, original.copy())


@given(st.integers(0, 1000), st.booleans())
def test_a_compact_block_holds_the_same_matrices_and_products(seed, symmetric):
    rng = np.random.default_rng(seed)
    matrices = rng.normal(size=(3, 5, 5)) * (rng.random((5, 5)) < 0.5)
    matrices, coefficients = matrices + symmetric * matrices.mT, rng.normal(size=(2, 5, 5))
    block = Block(matrices.reshape(3, -1), Layout.dense(5, 5)).compact()
    assert block.layout.counts.sum() == np.count_nonzero(matrices[0])
    assert_array_equal(block.layout.unpack(block.values), matrices)
    expected = np.einsum("nij,kij->nk", matrices, coefficients)
    assert_allclose(block.values @ block.layout.fold(coefficients).T, expected, atol=1e-12)


def test_a_model_gives_the_same_result_on_graphs_and_on_their_array():
    cohort = make_cohort(30, 6, 80, random_state=0)
    graphs = SVARDagConnectivity(node_features="correlation").fit_transform(cohort.scans)
    assert isinstance(graphs, Graphs)
    array = np.array(graphs.copy())
    first, second = (SignedGCNClassifier(random_state=0).fit(X, cohort.labels) for X in (graphs, array))
    assert_allclose(first.predict_proba(array), second.predict_proba(graphs), atol=1e-4)


@pytest.mark.parametrize(
    ("other", "message"), [({"atlas": "ho"}, "atlas 'ho'"), ({"region_names": NAMES[::-1]}, "same order")]
)
def test_a_model_of_graphs_refuses_other_regions(other, message):
    signals, described = np.random.default_rng(0).normal(size=(8, 30, 4)), {"atlas": "aal", "region_names": NAMES}
    old, new = (
        FunctionalConnectivity().fit_transform([Scan(scan, **fields) for scan in signals])
        for fields in (described, described | other)
    )
    with pytest.raises(ValueError, match=message):
        SignedGCNClassifier().fit(old, [0, 1] * 4).predict(new)


def test_a_cached_pipeline_still_knows_its_subjects(tmp_path):
    signals = np.random.default_rng(0).normal(size=(60, 30, 12))
    scans = [Scan(signals[index % 30], subject=index % 30) for index in range(90)]
    for _ in range(2):
        model = make_pipeline(FunctionalConnectivity(), SignedGCNClassifier(random_state=0), memory=str(tmp_path))
        assert model.fit(scans, np.arange(90) % 2).predict_proba(signals[30:]).max(axis=1).mean() < 0.6
