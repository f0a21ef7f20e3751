"""What the scans carry must not become a difference between groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, Scan
from skconn.data.graphs import Graphs
from skconn.data.scans import AcquisitionWarning, Record
from skconn.inspection import associate_edges, compare_groups, permutation_test_score, qc_fc

Y = np.arange(60) % 2
QUICK = {"n_permutations": 99, "random_state": 0}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_dead_region(stack, dead):
    live = np.ones(stack.shape[:2], bool)
    live[dead, 0] = False
    return Graphs.from_array(stack * live[:, :, None] * live[:, None], live=live)


def with_records(stack, follows_frames=False, **fields):
    records = [Record(**row) for row in pd.DataFrame(fields).to_dict("records")]
    return Graphs.from_array(stack, records, follows_frames=follows_frames)


def count_alarms(test, n_cohorts=80):
    """Assert that the smallest corrected p is at most 0.05 no more often than a 5% rate allows."""
    alarms = sum(test(np.random.default_rng(seed))["p_corrected"].min() <= 0.05 for seed in range(n_cohorts))
    assert alarms <= stats.binom.ppf(0.995, n_cohorts, 0.05)


def test_a_dead_regions_edges_are_tested_among_those_who_have_them():
    stack, dead = 3 + noise(60, 4, 4), np.arange(60) % 6 == 1
    table = compare_groups(with_dead_region(stack, dead), Y, **QUICK).set_index(["source", "target"]).sort_index()
    for edge, kept in [((0, 2), ~dead), ((3, 0), ~dead), ((1, 2), np.ones(60, bool))]:
        weights = stack[:, edge[0], edge[1]]
        expected = stats.ttest_ind(weights[kept & (Y == 1)], weights[kept & (Y == 0)], equal_var=False)
        assert table.loc[edge, "statistic"] == pytest.approx(expected.statistic, abs=1e-4)
        assert table.loc[edge, "n_subjects"] == kept.sum()


def test_a_region_that_is_dead_in_a_whole_group_cannot_be_tested():
    table = compare_groups(with_dead_region(3 + noise(60, 4, 4), Y == 1), Y, **QUICK)
    untested = table.query("source == 0 or target == 0")
    assert untested["effect_size"].isna().all()
    assert (untested[["p_value", "p_corrected"]] == 1).all(axis=None)
    assert table["effect_size"].notna().sum() == 9


@pytest.mark.parametrize(
    ("n_left", "level"), [(1, "edges"), (2, "edges"), (15, "edges"), (0, "regions"), (3, "networks")]
)
def test_a_region_that_is_dead_in_most_of_a_group_raises_no_alarms(n_left, level):
    dead = np.flatnonzero(Y)[n_left:]
    options = {"level": level, "networks": list("aabb"), **QUICK}
    count_alarms(lambda rng: compare_groups(with_dead_region(3 + rng.normal(size=(60, 4, 4)), dead), Y, **options))


def test_edges_that_few_subjects_have_raise_no_alarms():
    live = (np.arange(60) < 10)[:, None] | (np.arange(12) == 0)
    mask = live[:, :, None] * live[:, None]
    count_alarms(
        lambda rng: compare_groups(Graphs.from_array(rng.normal(size=mask.shape) * mask, live=live), Y, **QUICK)
    )


def test_a_subjects_other_scans_stand_in_for_a_dead_region():
    stack = 3 + noise(30, 3, 3)
    graphs = with_dead_region(stack.repeat(2, axis=0), np.arange(60) % 4 == 0)
    table = compare_groups(graphs, Y[:30].repeat(2), groups=np.arange(60) // 2, **QUICK)
    pd.testing.assert_frame_equal(table, compare_groups(stack, Y[:30], **QUICK), atol=1e-5)


def test_scans_tell_a_plain_array_its_dead_regions():
    signals = noise(60, 50, 4) + noise(60, 50, 1, seed=1)
    signals[np.arange(60) % 6 % 4 == 1, :, 0] = 0
    with warnings.catch_warnings(action="ignore"):
        stack = np.array(FunctionalConnectivity(output="matrix").fit_transform(signals))
    assert compare_groups(stack, Y, **QUICK)["p_corrected"].min() == 0.01
    assert compare_groups(stack, Y, scans=signals, **QUICK)["p_corrected"].min() > 0.05


def test_tr_is_a_site_up_to_rounding():
    fast = Y ^ (np.arange(60) < 12)
    stack, trs = noise(60, 4, 4) + 3 * fast[:, None, None], np.where(fast, 0.8, 2.0) + np.arange(60) * 1e-4
    pd.testing.assert_frame_equal(
        compare_groups(with_records(stack, tr=trs), Y, **QUICK), compare_groups(stack, Y, sites=fast, **QUICK)
    )
    with pytest.raises(ValueError, match=r"No TR has two labels.*nothing is left to test"):
        compare_groups(with_records(stack, tr=trs), fast)


@pytest.mark.filterwarnings("ignore::skconn.data.scans.AcquisitionWarning")
def test_graphs_that_follow_frames_are_adjusted_for_them():
    def test(rng, follows_frames=True):
        usable = 200 - rng.integers(0, 40 + 100 * Y)
        stack = usable[:, None, None] / (usable[:, None, None] + 50) + 0.02 * rng.normal(size=(60, 4, 4))
        return compare_groups(with_records(stack, follows_frames, n_usable=usable, n_frames=200), Y, **QUICK)

    count_alarms(test)
    assert test(np.random.default_rng(0), follows_frames=False)["p_corrected"].min() == 0.01


@pytest.mark.filterwarnings("ignore::skconn.data.scans.DeadRegionWarning")
def test_a_dead_region_that_shifts_other_partial_correlations_is_adjusted_for():
    def test(rng, dead):
        signals = rng.normal(size=(60, 50, 4))
        signals[..., 1:] += 2 * signals[..., :1]
        signals[dead, :, 0] = 0
        return compare_groups(FunctionalConnectivity("partial correlation").fit_transform(signals), Y, **QUICK)

    count_alarms(lambda rng: test(rng, np.flatnonzero(Y)[:20]), 20)
    with pytest.raises(ValueError, match=r"dead region 0.*leave nothing"):
        test(np.random.default_rng(0), Y == 1)


def test_frames_that_give_the_label_away_are_named():
    usable = 200 - 50 * Y
    with pytest.raises(ValueError, match=r"usable frames.*leave nothing"):
        compare_groups(with_records(noise(60, 3, 3), True, n_usable=usable, n_frames=usable), Y)
    with pytest.warns(AcquisitionWarning, match="leave only"):
        compare_groups(with_records(noise(60, 3, 3), True, n_usable=usable - np.arange(60) % 7, n_frames=200), Y)


def test_site_and_motion_count_by_default_and_other_covariates_by_name():
    stack, table = (
        noise(60, 3, 3),
        pd.DataFrame(noise(60, 2), columns=["mean_fd", "age"]).assign(site=np.arange(60) // 20),
    )
    graphs = with_records(stack, covariates=table.to_dict("records"))
    for names, expected in [(None, ["mean_fd", "site"]), (["age"], ["age", "site"])]:
        pd.testing.assert_frame_equal(
            compare_groups(graphs, Y, covariates=names, **QUICK),
            compare_groups(stack, Y, covariates=table[expected], **QUICK),
        )


def test_the_tested_covariate_is_not_adjusted_for_and_unknown_motion_is_no_error():
    stack, age, motion = noise(60, 3, 3), noise(60, seed=1), [None, *noise(59, seed=2)]
    stack[:, 0, 1] += 2 * age + 9 * Y
    scans = [Scan(np.eye(8), covariates={"age": a, "site": s, "fd": m}) for a, s, m in zip(age, Y, motion, strict=True)]
    with pytest.warns(UserWarning, match="1 scans have no 'fd'"):
        best = associate_edges(stack, age, scans=scans, **QUICK).iloc[0]
    assert (best["source"], best["target"], best["p_corrected"]) == (0, 1, 0.01)


def test_qc_fc_is_pearsons_r_over_the_subjects_who_have_an_edge():
    motion, positions = np.r_[np.nan, noise(59, seed=1)], noise(4, 3, seed=2)
    stack, dead = noise(60, 4, 4) + np.nan_to_num(motion)[:, None, None] * noise(4, 4, seed=3), np.arange(60) > 44
    graphs = with_dead_region(stack * (1 - np.eye(4)), dead)
    graphs.scans = [Record(positions=positions, covariates={"mean_fd": value}) for value in motion]
    edges = np.argwhere(1 - np.eye(4))
    kept = [~np.isnan(motion) & ~(dead & (0 in edge)) for edge in edges]
    r, p = np.array([stats.pearsonr(motion[k], stack[k, i, j]) for k, (i, j) in zip(kept, edges, strict=True)]).T
    lengths = np.linalg.norm(positions[edges[:, 0]] - positions[edges[:, 1]], axis=1)
    result = qc_fc(graphs)
    assert_allclose(result.correlations, r, atol=1e-5)
    assert 0 < result.share_significant == np.mean(p < 0.05) < 1
    assert result.distance_dependence == pytest.approx(stats.spearmanr(r, lengths).statistic)
    with pytest.raises(ValueError, match="Pass motion"):
        qc_fc(stack)


def test_copies_of_a_scan_count_once():
    signals, y = noise(20, 40, 8), Y[:20]
    copied, pearson = [*signals, *(3 * signals)], FunctionalConnectivity(output="matrix")
    once, twice = (compare_groups(pearson.fit_transform(X), np.resize(y, len(X)), **QUICK) for X in (signals, copied))
    pd.testing.assert_frame_equal(once, twice, atol=1e-4)
    model = make_pipeline(FunctionalConnectivity(output="vector"), KNeighborsClassifier(1))
    assert permutation_test_score(model, copied, np.resize(y, 40), cv=4, n_permutations=1, random_state=0)[0] < 0.75
