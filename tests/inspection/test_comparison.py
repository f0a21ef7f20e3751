from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skconn import FunctionalConnectivity, Scan
from skconn.data.graphs import Graphs
from skconn.data.scans import Record
from skconn.data.targets import check_labels
from skconn.inspection import compare_groups
from skconn.inspection.design import make_design

N_COHORTS = 200
# The 99.5th percentile of the share of 200 cohorts with a false alarm, at a true rate of 5%.
MOST_FALSE_ALARMS = stats.binom.ppf(0.995, N_COHORTS, 0.05) / N_COHORTS


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def weights(graphs, table):
    return graphs[:, table["source"], table["target"]]


def squared_normal_scores(edges, members):
    variances = (stats.zscore(edges) ** 2).mean(axis=1)
    groups = variances[members], variances[~members]
    spread = sum((group.mean() ** 2 - group.var()) / len(group) ** 2 / (len(group) - 1) for group in groups)
    freedom = sum(group.mean() / len(group) for group in groups) ** 2 / spread
    t = stats.ttest_ind(edges[members], edges[~members], equal_var=False).statistic
    return (freedom - 0.5) * np.log1p(t**2 / freedom)


def test_statistic_is_welchs_t_and_effect_size_is_cohens_d():
    graphs, y = noise(30, 4, 4), np.arange(30) < 10
    table = compare_groups(graphs, y, n_permutations=1)
    a, b = weights(graphs[y], table), weights(graphs[~y], table)
    pooled = np.sqrt((9 * a.var(axis=0, ddof=1) + 19 * b.var(axis=0, ddof=1)) / 28)
    assert_allclose(table["statistic"], stats.ttest_ind(a, b, equal_var=False).statistic, atol=1e-5)
    assert_allclose(table["effect_size"], (a.mean(axis=0) - b.mean(axis=0)) / pooled, atol=1e-5)


def test_covariates_give_the_hc2_t_of_a_regression():
    graphs, y, age, sites = noise(40, 3, 3), np.arange(40) % 3 == 0, noise(40, seed=1), np.arange(40) < 15
    sex = np.where(np.arange(40) % 4, "F", "M")
    table = compare_groups(graphs, y, sites=sites, covariates={"age": age, "sex": sex}, n_permutations=1)
    design = np.c_[y, age, sex == "F", sites, np.ones(40)]
    solver = np.linalg.pinv(design)
    hat, edges = design @ solver, weights(graphs, table)
    variance = (solver[0] ** 2 / (1 - hat.diagonal())) @ (edges - hat @ edges) ** 2
    assert_allclose(table["difference"], solver[0] @ edges, atol=1e-5)
    assert_allclose(table["statistic"], solver[0] @ edges / np.sqrt(variance), atol=1e-5)


def test_p_values_match_all_relabellings():
    graphs, y = noise(9, 3, 3), np.arange(9) < 4
    graphs[y, 0, 1] += 3
    table = compare_groups(graphs, y, n_permutations=20_000, random_state=0)
    edges = weights(graphs, table)
    members = [np.isin(range(9), chosen) for chosen in combinations(range(9), 4)]
    null = np.array([squared_normal_scores(edges, m) for m in members])
    assert_allclose(table["p_value"], (null >= null[0]).mean(axis=0), rtol=0.03, atol=0.003)
    assert_allclose(table["p_corrected"], (null.max(axis=1)[:, None] >= null[0]).mean(axis=0), rtol=0.03, atol=0.003)


def test_repeated_measures_get_the_paired_t():
    graphs = noise(24, 3, 3) + 10 * noise(12, 3, 3, seed=1).repeat(2, axis=0)
    graphs[1::2, 2, 0] += 3
    table = compare_groups(graphs, np.arange(24) % 2, groups=np.arange(24) // 2, n_permutations=500, random_state=0)
    edges = weights(graphs, table)
    assert_allclose(table["statistic"], stats.ttest_rel(edges[1::2], edges[::2]).statistic, atol=1e-4)
    assert table.query("p_corrected < 0.05")[["source", "target"]].to_numpy().tolist() == [[2, 0]]


@pytest.mark.parametrize(
    ("trap", "correction"),
    [("shuffled", "fdr"), *((trap, "max") for trap in ["shuffled", "subjects", "site", "covariate", "variance"])],
)
def test_false_alarms_stay_near_five_percent(trap, correction):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(N_COHORTS):
        graphs, y, options = rng.normal(size=(90, 5, 5)), rng.permutation(90) < 30, {}
        if trap == "subjects":
            graphs, y = graphs + graphs[::3].repeat(3, axis=0), np.arange(90) < 45
            graphs = Graphs.from_array(graphs, [Record(subject=scan // 3) for scan in range(90)])
        elif trap in ("site", "covariate"):
            confound = y + rng.normal(size=90) if trap == "covariate" else y ^ (rng.random(90) < 0.2)
            graphs += confound[:, None, None]
            options = {"covariates": {trap: confound}}
        elif trap == "variance":
            graphs[y] *= 2
        table = compare_groups(graphs, y, correction=correction, n_permutations=99, random_state=0, **options)
        alarms += table["p_corrected"].min() <= 0.05
    assert 0 < alarms / N_COHORTS <= MOST_FALSE_ALARMS


@pytest.mark.parametrize("spread", [0.6, 1.5, 2.5])
def test_a_small_group_of_another_spread_raises_no_more_alarms(spread):
    y = np.arange(32) < 8
    cohorts = noise(N_COHORTS, 32, 12, 12) * np.where(y, spread, 1)[:, None, None]
    smallest = [compare_groups(graphs, y, n_permutations=99, random_state=0)["p_corrected"][0] for graphs in cohorts]
    assert np.mean(np.less_equal(smallest, 0.05)) <= MOST_FALSE_ALARMS


def test_planted_edges_rank_first_and_their_neighbours_stay_quiet():
    y, planted, alarms = np.arange(60) % 2, {(0, 1), (4, 2)}, 0
    for seed in range(N_COHORTS):
        graphs = noise(60, 5, 5, seed=seed)
        graphs[y == 1, 0, 1] += 2
        graphs[y == 1, 4, 2] -= 2
        table = compare_groups(graphs, y, n_permutations=99, random_state=seed)
        assert set(zip(table["source"][:2], table["target"][:2], strict=True)) == planted
        assert table["p_corrected"][1] <= 0.05
        alarms += table["p_corrected"][2] <= 0.05
    assert alarms / N_COHORTS <= MOST_FALSE_ALARMS


def test_fdr_finds_a_few_edges_among_more_than_there_are_permutations():
    graphs, y = noise(100, 40, 40), np.arange(100) % 2
    graphs[y == 1, 0, 1:6] += 1.2
    table = compare_groups(graphs, y, correction="fdr", n_permutations=300, random_state=0)
    parametric = stats.false_discovery_control(2 * stats.t.sf(table["statistic"].abs(), 98))
    assert (table["p_corrected"][:5] < 0.05).all()
    assert_allclose(table["p_corrected"], parametric, atol=0.05)


@pytest.mark.parametrize("covariates", [None, noise(20, 2)])
def test_constant_edges_give_no_nan(covariates):
    graphs, y = np.zeros((20, 3, 3)), np.arange(20) < 6
    graphs[:, 0, 1], graphs[:, 2, 1] = 0.1, y
    table = compare_groups(graphs, y, covariates=covariates, n_permutations=200, random_state=0)
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    assert (table["source"][0], table["target"][0]) == (2, 1)
    assert table["p_corrected"][0] < 0.05
    assert (table["p_corrected"][1:] == 1).all()
    assert not table["effect_size"][1:].any()
    assert (compare_groups(np.ones((20, 3, 3)), y)["p_corrected"] == 1).all()


def test_channels_leave_out_node_features_and_list_symmetric_pairs_once():
    graphs, y = noise(20, 3, 4, 4), np.arange(20) % 2
    graphs[:, 1] += graphs[:, 1].transpose(0, 2, 1)
    assert compare_groups(graphs, y, n_permutations=9).value_counts("channel").to_dict() == {0: 16, 1: 6}
    assert set(compare_groups(graphs, y, channels=[2], n_permutations=9)["channel"]) == {2}


def test_each_of_three_groups_is_set_against_the_rest():
    graphs, y = noise(90, 4, 4), np.array(["a", "b", "c"] * 30)
    graphs[y == "b", 3, 1] += 2
    best = compare_groups(graphs, y, n_permutations=99, random_state=0).iloc[0]
    assert (best["group"], best["source"], best["target"], best["p_corrected"]) == ("b", 3, 1, 0.01)


def test_scans_supply_names_subjects_sites_and_covariates():
    subjects, ages = np.arange(40) // 2, noise(40)
    scans = [
        Scan(signals, list("wxyz"), subject=subject, covariates={"Site": subject // 10, "age": age})
        for signals, subject, age in zip(noise(40, 30, 4), subjects, ages, strict=True)
    ]
    graphs = np.array(FunctionalConnectivity().fit_transform(scans))
    common = {"y": subjects % 2, "n_permutations": 50, "random_state": 0}
    explicit = {"groups": subjects, "sites": subjects // 10, "covariates": ages, "region_names": list("wxyz")}
    expected = compare_groups(graphs, **common, **explicit)
    pd.testing.assert_frame_equal(compare_groups(graphs, **common, scans=scans), expected)
    pd.testing.assert_frame_equal(compare_groups(graphs, **common, scans=scans, covariates=["age"]), expected)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2)), min_size=4, max_size=12))
def test_shuffles_move_whole_subjects_within_their_site(subjects):
    n_scans, sites = np.array([(1, 0)] * 2 + subjects).T
    groups = np.arange(len(sites)).repeat(n_scans)
    design = make_design(check_labels(groups % 2, len(groups), groups=groups), [Record()] * len(groups), sites[groups])
    orders = design.shuffles(5, np.random.RandomState(0))
    assert_array_equal(design.units, groups)
    assert (sites[orders] == sites).all()
    assert (np.sort(orders) == np.arange(len(sites))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sites": np.arange(12) % 2}, "No site has two labels"),
        ({"sites": [0, 1]}, "12 scans and 2 sites"),
        ({"covariates": {"dose": np.arange(12) % 2}}, "gives the label away"),
        ({"covariates": {"age": [np.nan, *range(11)]}}, "Scan 0 has no value for 'age'"),
        ({"covariates": ["age"]}, "has no covariate 'age'"),
        ({"covariates": {"age": [1]}}, "1 rows of covariates"),
        ({"groups": [0, *range(11)]}, r"Scans \[0, 1\] are one subject's"),
        ({"y": np.arange(12) < 1}, "Only one subject has the label True"),
        ({"region_names": ["a"]}, "1 region names for 3 regions"),
        ({"channels": [1]}, "among 0 to 0"),
    ],
)
def test_impossible_requests_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        compare_groups(noise(12, 3, 3), **{"y": np.arange(12) % 2, **options})


@pytest.mark.parametrize(
    ("labels", "positive", "contrast", "sign"),
    [
        (["autism", "control"], None, "autism - control", 1),
        (["patient", "control"], None, "patient - control", 1),
        ([1, 2], None, "2 - 1", -1),
        ([1, 2], 1, "1 - 2", 1),
        (["b", "a", "c"], "b", "b - the rest", 1),
    ],
)
def test_the_positive_class_is_set_against_the_rest(labels, positive, contrast, sign):
    graphs, y = noise(30, 3, 3), np.resize(labels, 30)
    graphs[y == labels[0]] += 5
    table = compare_groups(graphs, y, positive=positive, n_permutations=1)
    assert set(table["contrast"]) == {contrast}
    assert (np.sign(table["effect_size"]) == sign).all()
