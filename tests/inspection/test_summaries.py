import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import Bunch

from skconn.inspection import (
    assign_networks,
    compare_groups,
    correlate_with_networks,
    summarize_networks,
    summarize_regions,
)

NETWORKS = np.array(["b", "a", "b", "a", "b", "a"])
LABELS = np.arange(40) % 2
OFF_DIAGONAL = ~np.eye(6, dtype=bool)


@pytest.fixture
def graphs():
    """Channel 0 is directed and differs within network a; channel 1 is symmetric and differs within b."""
    stack = np.random.default_rng(0).normal(size=(40, 3, 6, 6))
    stack[:, 1] += stack[:, 1].transpose(0, 2, 1)
    for channel, name in enumerate("ab"):
        stack[LABELS == 1, channel] += 3 * np.outer(name == NETWORKS, name == NETWORKS)
    return stack * OFF_DIAGONAL


@pytest.fixture
def table(graphs):
    return compare_groups(graphs, LABELS, region_names=list("uvwxyz"), n_permutations=1)


@pytest.fixture
def differences(graphs):
    return graphs[LABELS == 1].mean(axis=0) - graphs[LABELS == 0].mean(axis=0)


def test_regions_sum_rows_and_columns(table, differences):
    regions = summarize_regions(table, value="difference").sort_index()
    both = differences[0] + differences[1] / 2
    assert regions["region"].tolist() == list("uvwxyz")
    assert_allclose(regions[["outgoing", "incoming"]], np.c_[both.sum(axis=1), both.sum(axis=0)], atol=1e-5)


@pytest.mark.parametrize("channel", [0, 1])
def test_networks_average_blocks(table, differences, channel):
    means = summarize_networks(table[table["channel"] == channel], NETWORKS, value="difference")
    for source in "ab":
        for target in "ab":
            block = np.outer(source == NETWORKS, target == NETWORKS) & OFF_DIAGONAL
            assert means.loc[source, target] == pytest.approx(differences[channel][block].mean(), abs=1e-5)


def test_each_channel_correlates_with_its_own_network(table, differences):
    assert correlate_with_networks(table, NETWORKS).idxmax(axis=1).tolist() == ["a", "b"]
    expected = np.corrcoef(differences[1][OFF_DIAGONAL], np.outer(NETWORKS == "a", NETWORKS == "a")[OFF_DIAGONAL])
    assert correlate_with_networks(table, NETWORKS, value="difference").loc[1, "a"] == pytest.approx(expected[0, 1])


def test_missing_networks_come_last_and_no_rows_are_no_error(table):
    assert summarize_networks(table, [None, "z", "z", "a", "a", np.nan]).index.tolist() == ["a", "z", "Other"]
    assert summarize_regions(table[:0]).empty
    assert summarize_networks(table[:0], NETWORKS).isna().all(axis=None)


def test_too_few_networks_or_several_groups_are_refused(graphs, table):
    with pytest.raises(ValueError, match="5 networks for 6 regions"):
        summarize_networks(table, NETWORKS[:5])
    with pytest.raises(ValueError, match="several groups"):
        summarize_regions(compare_groups(graphs, np.arange(40) % 3, n_permutations=1))


def test_regions_take_the_network_around_them(monkeypatch):
    volume = np.zeros((20, 10, 10, 1), dtype=np.int16)  # Yeo's image has a fourth axis of length one.
    volume[:5], volume[5:10] = 1, 7
    image = nibabel.Nifti1Image(volume, nibabel.affines.from_matvec(np.diag([-4.0, 4, 4]), [40, -20, -20]))
    monkeypatch.setattr("nilearn.datasets.fetch_atlas_yeo_2011", lambda **_: Bunch(maps=image))
    positions = [[30, 0, 0], [0, 0, 0], [-30, 0, 0]]
    assert assign_networks(positions).tolist() == ["Visual", "Default", "Other"]
    with pytest.raises(ValueError, match="up to 7, but 2 are named"):
        assign_networks(positions, image, names=["mine", "yours"])


def test_summaries_show_the_difference_and_not_where_edges_are_dense():
    rng, networks = np.random.default_rng(0), np.repeat(list("abc"), 10)
    present = rng.random((30, 30)) < np.where(networks[:, None] == networks, 0.8, 0.1)
    graphs, y = (1 + rng.normal(size=(200, 30, 30))) * present, np.arange(200) % 2
    table = compare_groups(graphs, y, networks=networks, n_permutations=1)
    assert summarize_networks(table).abs().max(axis=None) < 0.12
    assert correlate_with_networks(table).abs().max(axis=None) < 0.15
    graphs[y == 1, :10, 20:] -= present[:10, 20:]
    means = summarize_networks(compare_groups(graphs, y, networks=networks, n_permutations=1))
    assert means.loc["a", "c"] == pytest.approx(-1, abs=0.15)
    assert means.attrs["contrast"] == "1 - 0"
