import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline

from skconn import CovariateEncoder, Scan
from skconn.inspection import permutation_test_score

SUBJECTS = np.arange(72) // 3
LABELS = SUBJECTS % 2
FEATURES = np.random.default_rng(0).normal(size=(72, 2)) + 5 * LABELS[:, np.newaxis]


def test_separable_subjects_are_significant_where_scikit_learn_finds_nothing():
    options = {"groups": SUBJECTS, "cv": GroupKFold(3), "scoring": "accuracy", "n_permutations": 19, "random_state": 0}
    theirs = model_selection.permutation_test_score(RidgeClassifier(), FEATURES, LABELS, **options)
    ours = permutation_test_score(RidgeClassifier(), FEATURES, LABELS, **options)
    assert (theirs[0], theirs[2]) == (1, 1)
    assert (ours[0], ours[2]) == (1, 0.05)


def test_scans_keep_their_subjects_label_and_a_site_effect_is_not_significant():
    sites = LABELS ^ (SUBJECTS < 4)
    scans = [Scan(np.eye(8), subject=s, covariates={"site": site}) for s, site in zip(SUBJECTS, sites, strict=True)]

    def scoring(model, X, y):
        assert len({(scan.subject, label) for scan, label in zip(X, y, strict=True)}) == len(X) / 3
        return model.score(X, y)

    model = make_pipeline(CovariateEncoder(), RidgeClassifier())
    score, _, p_value = permutation_test_score(
        model, scans, LABELS, cv=2, scoring=scoring, n_permutations=19, random_state=0
    )
    assert score > 0.75
    assert p_value > 0.5


def test_threads_do_not_change_the_scores():
    options = {"groups": SUBJECTS, "cv": 2, "n_permutations": 4, "random_state": 0}
    one, two = (permutation_test_score(RidgeClassifier(), FEATURES, LABELS, n_jobs=n, **options)[1] for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(("cv", "message"), [(KFold(5), "same subject in both"), (13, "too few for 13 folds")])
def test_folds_that_divide_a_subject_or_lack_a_label_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        permutation_test_score(RidgeClassifier(), FEATURES, LABELS, groups=SUBJECTS, cv=cv)
