import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skconn import Scan
from skconn.connectivity.affinity_prior import AlignedPrior

MATRIX = np.arange(9.0).reshape(3, 3)
NAMED = pd.DataFrame(MATRIX, index=list("abc"), columns=list("abc"))


def scan(n_regions=3, names=None, atlas_regions=None):
    covariates = {"atlas_regions": atlas_regions} if atlas_regions else {}
    return Scan(np.zeros((10, n_regions)), region_names=names, covariates=covariates)


@pytest.mark.parametrize("prior", [NAMED, NAMED.loc[list("bca")], NAMED[list("cba")]])
def test_names_select_and_order_the_prior(prior):
    aligned = AlignedPrior(prior, [scan(2), scan(2, ["c", "a"])])
    assert_array_equal(aligned[0], [[8, 6], [2, 0]])
    assert_array_equal(aligned[1], [[8, 6], [2, 0]])


@pytest.mark.parametrize(
    ("prior", "names"), [(NAMED, None), (MATRIX, list("cba")), (MATRIX.tolist(), None), (pd.DataFrame(MATRIX), "xyz")]
)
def test_without_names_on_both_sides_the_order_is_the_columns(prior, names):
    assert_array_equal(AlignedPrior(prior, [scan(names=names)])[0], MATRIX)


def test_each_scans_patches_look_up_their_own_atlas_regions():
    aligned = AlignedPrior(NAMED, [scan(2, atlas_regions=("b", "b")), scan(2, atlas_regions=("", "c"))])
    assert_array_equal(aligned[0], [[4, 4], [4, 4]])
    assert_array_equal(aligned[1], [[np.nan, np.nan], [np.nan, 8]])


@pytest.mark.parametrize(
    ("prior", "bad", "message"),
    [
        (MATRIX[:2], scan(), "square matrix"),
        (MATRIX, scan(4), "prior has 3 regions, but the scans have 4"),
        (MATRIX * np.nan, scan(), "NaN or infinity"),
        (NAMED, scan(names=list("abz")), "lacks 1 regions of scan 0, such as 'z'"),
        (NAMED.set_axis(list("aab"), axis=1), scan(), "'a' more than once"),
        (NAMED.reset_index(drop=True), scan(), "column 'a' but no such row"),
        (MATRIX, scan(atlas_regions=tuple("abc")), "Pass prior as a DataFrame"),
        (NAMED, scan(atlas_regions=tuple("ab")), "2 atlas_regions for 3 columns"),
        (NAMED, scan(atlas_regions=("", "", "")), "No patch of scan 0"),
        (NAMED, scan(atlas_regions=tuple("abz")), "such as 'z'"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(prior, bad, message):
    with pytest.raises(ValueError, match=message):
        AlignedPrior(prior, [bad])
