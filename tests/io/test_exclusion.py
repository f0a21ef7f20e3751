import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from skconn import FunctionalConnectivity, Scan
from skconn.io import exclude_scans

SIGNALS = np.random.default_rng(0).normal(size=(5, 40, 3))
SIGNALS[1, :30] = np.nan
SCANS = [Scan(signals, subject=f"s{index}", name=f"{index}.tsv") for index, signals in enumerate(SIGNALS)]
TABLE = pd.DataFrame({"mean fd": [0.1, 0.5, 0.3, None, 0.2], "site": list("aabbc"), "drug": [1, None, 0, 0, 1]})


def cohort(scans=SCANS):
    return Bunch(scans=scans, labels=np.array(list("xyxyx")), table=TABLE)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("mean fd > 0.2", [0, 4]),
        ("mean fd>=0.2", [0]),
        ("site != a, c", [0, 1, 4]),
        ("drug == 1", [1, 2, 3]),
        ("usable_frames < 11", [0, 2, 3, 4]),
        ("censored_share > 0.7", [0, 2, 3, 4]),
        ("subject == s2", [0, 1, 3, 4]),
    ],
)
def test_scans_labels_and_table_stay_in_step(rule, kept):
    left = exclude_scans(cohort(), rule)
    assert left.scans == [SCANS[index] for index in kept]
    assert left.labels.tolist() == cohort().labels[kept].tolist()
    assert left.table["site"].tolist() == TABLE["site"][kept].tolist()


@pytest.mark.parametrize("scans", [SCANS, [{"aal": s} for s in SCANS], FunctionalConnectivity().fit_transform(SCANS)])
def test_each_scan_that_left_is_listed_once_with_its_first_rule(scans):
    left = exclude_scans(exclude_scans(cohort(scans), ["usable_frames < 20", "site == a"]), "mean fd > 0.25")
    assert len(left.scans) == 1
    assert left.excluded.fillna("n/a").to_numpy().tolist() == [
        ["0.tsv", "s0", "x", "site == a", "a"],
        ["1.tsv", "s1", "y", "usable_frames < 20", 10],
        ["2.tsv", "s2", "x", "mean fd > 0.25", 0.3],
        ["3.tsv", "s3", "y", "mean fd > 0.25", "n/a"],
    ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("site = a", "Cannot read"),
        ("fd > 1", "Choose from: .*mean fd"),
        ("site > 1", "compares numbers"),
        ("site == A", "no scan has the value 'A'"),
        ("usable_frames > 1", "exclude every scan"),
    ],
)
def test_a_slip_in_a_rule_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        exclude_scans(cohort(), rule)
