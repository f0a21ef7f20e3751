"""Numbers, connected sets of edges, networks and strengths, each against an independent calculation."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose
from scipy import stats

from skconn.inspection import associate_edges, compare_groups
from skconn.inspection.corrections import NetworkBased

QUICK = {"n_permutations": 99, "random_state": 0}
Y = np.arange(40) % 2


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def welch(values):
    return stats.ttest_ind(values[Y == 1], values[Y == 0], equal_var=False).statistic


def test_associations_agree_with_nilearns_permuted_ols():
    graphs, score, age = noise(300, 4, 4), noise(300, seed=1), noise(300, seed=2)
    score += age
    graphs += age[:, None, None] + 0.015 * np.arange(16).reshape(4, 4) * score[:, None, None]
    table = associate_edges(graphs, score, covariates={"age": age}, n_permutations=2000, random_state=0)
    edges = graphs[:, table["source"], table["target"]]
    theirs = permuted_ols(score[:, None], edges, age[:, None], n_perm=2000, random_state=0, verbose=0)
    t = theirs["t"][0]
    assert_allclose(table["effect_size"], t / np.sqrt(t**2 + 297), atol=1e-5)
    assert_allclose(table["difference"], np.linalg.lstsq(np.c_[score, age, np.ones(300)], edges)[0][0], atol=1e-5)
    assert np.abs(table["p_corrected"] - 10 ** -theirs["logp_max_t"][0]).mean() < 0.04


def test_scans_without_a_number_are_left_out():
    graphs, score, age = noise(40, 3, 3), noise(40, seed=1), noise(40, seed=2)
    score[:5] = age[:2] = np.nan
    pd.testing.assert_frame_equal(
        associate_edges(graphs, score, covariates=age, **QUICK),
        associate_edges(graphs[5:], score[5:], covariates=age[5:], **QUICK),
    )


def test_a_number_is_tested_between_or_within_subjects_as_it_varies():
    subjects, graphs = np.arange(40) // 2, noise(40, 3, 3)
    age = 10 * subjects + Y
    between = associate_edges(graphs, age, groups=subjects, **QUICK)
    means = associate_edges((graphs[::2] + graphs[1::2]) / 2, age[::2], **QUICK)
    assert_allclose(between["statistic"], means["statistic"], atol=1e-4)
    dose = associate_edges(graphs, 5.0 * Y, groups=subjects, **QUICK)
    assert_allclose(dose["statistic"], compare_groups(graphs, Y, groups=subjects, **QUICK)["statistic"], atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"correction": "nbs"}, {"level": "regions"}, {"level": "networks"}], ids=str)
def test_a_skewed_number_raises_five_percent_of_false_alarms(options):
    alarms = 0
    for seed in range(80):
        rng, sites = np.random.default_rng(seed), np.arange(60) % 3
        graphs = rng.normal(size=(60, 6, 6)) + (sites + rng.normal(size=60))[:, None, None]
        score = rng.exponential(size=60) + sites
        table = associate_edges(graphs, score, sites=sites, networks=list("aabbcc"), **options, **QUICK)
        alarms += table["p_corrected"].min() <= 0.05
    assert alarms <= stats.binom.ppf(0.995, 80, 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_components_and_their_p_values_are_those_of_networkx(seed):
    ends, scores = np.argwhere(np.ones((12, 12))), noise(50, 2, 144, seed=seed) ** 2
    cutoff = stats.norm.isf(0.025)

    def sizes(squares):
        graph = nx.MultiDiGraph()
        graph.add_edges_from((*ends[k], k, {}) for k in np.flatnonzero(squares > cutoff**2))
        found = np.zeros(len(ends))
        for nodes in nx.weakly_connected_components(graph):
            edges = [key for *_, key in graph.subgraph(nodes).edges(keys=True)]
            found[edges] = (np.sqrt(squares[edges]) - cutoff).sum()
        return found

    observed, *shuffled = np.array([[sizes(contrast) for contrast in shuffle] for shuffle in scores])
    correction = NetworkBased(scores[0], 49, ends, 0.05)
    for batch in (slice(0, 100), slice(100, 144)):
        correction.add(scores[1:, :, batch], batch)
    expected = (1 + (np.max(shuffled, axis=(1, 2)) >= observed[..., None]).sum(axis=-1)) / 50
    assert_allclose(correction.p_values(), expected)
    assert np.array_equal(correction.components, stats.rankdata(-observed, "dense").reshape(2, -1) * (observed > 0))


def test_a_weak_subnetwork_is_found_more_often_than_its_edges():
    planted, n_found = tuple(np.array(list(combinations(range(6), 2))).T), {"max": 0, "nbs": 0}
    for seed in range(15):
        graphs = noise(40, 20, 20, seed=seed)
        graphs[:, *planted] += 0.7 * Y[:, None]
        for correction in n_found:
            found = compare_groups(graphs, Y, correction=correction, **QUICK).query("p_corrected <= 0.05")
            n_found[correction] += len(found.query("source < target < 6"))
    assert n_found["nbs"] > 3 * n_found["max"] > 0


@pytest.mark.parametrize("directed", [True, False])
def test_networks_and_regions_get_welchs_t_of_their_means_and_sums(directed):
    graphs, networks = noise(40, 5, 5), np.array(list("babab"))
    graphs = graphs if directed else graphs + graphs.mT
    links = graphs * (1 - np.eye(5))
    pairs = compare_groups(graphs, Y, level="networks", networks=networks, **QUICK)
    assert len(pairs) == 3 + directed
    for row in pairs.itertuples():
        means = links[:, np.outer(networks == row.source, networks == row.target) & ~np.eye(5, dtype=bool)].mean(axis=1)
        assert row.statistic == pytest.approx(welch(means), abs=1e-4)
        assert row.difference == pytest.approx(means[Y == 1].mean() - means[Y == 0].mean(), abs=1e-5)
    strengths = compare_groups(graphs, Y, level="regions", **QUICK)
    assert set(strengths["direction"]) == ({"outgoing", "incoming"} if directed else {"total"})
    for row in strengths.itertuples():
        sums = links.sum(axis=1 if row.direction == "incoming" else 2)[:, row.region]
        assert row.statistic == pytest.approx(welch(sums), abs=1e-4)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones(40), {}, "same for all subjects"),
        (noise(40, 2), {}, "one number at a time"),
        (noise(40), {"level": "networks"}, "needs each region's network"),
        (noise(40), {"level": "regions", "correction": "nbs"}, 'needs level="edges"'),
    ],
)
def test_impossible_requests_are_explained(y, options, message):
    with pytest.raises(ValueError, match=message):
        associate_edges(noise(40, 3, 3), y, **options)
