import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skconn.benchmark import compare_models, summarize
from skconn.benchmark.scoring import TIMES, metric_names

A = np.array([0.70, 0.74, 0.69, 0.80, 0.77])
B = np.array([0.72, 0.79, 0.70, 0.86, 0.78])
# Five folds: (1/5 + 1/4) / (1/5) = 1.5², against the plain standard error.
INFLATION = 1.5


def results_of(**scores):
    return pd.concat(
        pd.DataFrame(
            {"model": model, "train_share": 1.0, "repeat": 0, "fold": range(len(values)), "n_train": 80, "n_test": 20}
            | dict.fromkeys([*metric_names(False, False), *TIMES], values)
            | {"error": np.where(np.isnan(values), "ValueError: no", None)}
        )
        for model, values in scores.items()
    )


def test_interval_is_the_t_interval_widened_for_overlap():
    summary = summarize(results_of(b=B, a=A), confidence=0.9)
    assert summary["model"].tolist() == ["b", "a"]
    expected = stats.t.interval(0.9, 4, A.mean(), INFLATION * stats.sem(A))
    np.testing.assert_allclose(summary.loc[1, ["auroc_low", "auroc_high"]].astype(float), expected)


def test_differences_are_paired_by_fold_whatever_the_order_of_rows():
    shuffled = results_of(a=A, b=B).sample(frac=1, random_state=0)
    row = compare_models(shuffled, "a").iloc[0]
    assert row["difference"] == pytest.approx((B - A).mean())
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(stats.ttest_rel(B, A).statistic / INFLATION, 4))
    expected = stats.t.interval(0.95, 4, (B - A).mean(), INFLATION * stats.sem(B - A))
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)


def test_repeats_of_one_cohort_do_not_breed_false_alarms():
    """Two equal models differ by chance on each scan, and every repeat tests those same scans again."""
    rng = np.random.default_rng(0)
    corrected, plain = [], []
    for _ in range(60):
        luck = rng.normal(size=100)
        gains = np.concatenate([rng.permutation(luck).reshape(5, 20).mean(axis=1) for _ in range(10)])
        corrected.append(compare_models(results_of(a=np.zeros(50), b=gains), "a")["p_value"].item())
        plain.append(stats.ttest_1samp(gains, 0).pvalue)
    assert np.mean(np.less(corrected, 0.05)) <= 0.1 < 0.3 < np.mean(np.less(plain, 0.05))


@pytest.mark.filterwarnings("error")
def test_failed_folds_and_equal_models():
    results = results_of(a=A, same=A, flaky=np.r_[B[:3], np.nan, np.nan], broken=A * np.nan)
    summary = summarize(results).set_index("model")
    assert summary["n_failed"].tolist() == [0, 0, 2, 5]
    assert summary.loc["broken", "error"] == "ValueError: no"
    differences = compare_models(results, "a").set_index("model")
    assert differences.loc["same", "p_value"] == 1
    assert differences.loc["flaky", "difference"] == pytest.approx((B - A)[:3].mean())
    assert differences["n_folds"].tolist() == [5, 3, 0]


def test_an_unknown_reference_and_mixed_tasks_are_refused():
    with pytest.raises(ValueError, match="not among the models"):
        compare_models(results_of(a=A), "b")
    with pytest.raises(ValueError, match="one cohort and task"):
        summarize(pd.concat([results_of(a=A), results_of(a=B)]))
