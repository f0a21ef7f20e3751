import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skconn.priors import aal_prior, prior_from_language_model, prior_from_networks
from skconn.priors.matching import NameMatcher

AAL = aal_prior()
MATCHER = NameMatcher(AAL.index)


def test_the_aal_prior_is_symmetric_binary_and_sparse():
    assert AAL.shape == (116, 116)
    assert AAL.equals(AAL.T)
    assert set(np.unique(AAL)) == {0, 1}
    assert np.diag(AAL).all()
    assert AAL.sum().between(4, 25).all()


@pytest.mark.parametrize(
    ("first", "second", "affiliated"),
    [
        ("Precentral_L", "Precentral_R", 1),
        ("Precentral_L", "Postcentral_L", 1),
        ("Precentral_L", "Postcentral_R", 0),
        ("Precentral_L", "Cerebelum_6_R", 1),
        ("Precentral_L", "Cerebelum_6_L", 0),
        ("Cerebelum_8_L", "Cerebelum_6_L", 1),
        ("Vermis_6", "Cerebelum_6_L", 1),
        ("Vermis_6", "Cerebelum_6_R", 1),
    ],
)
def test_the_aal_prior_follows_its_rules_for_sides(first, second, affiliated):
    assert AAL.loc[first, second] == affiliated


def test_the_aal_prior_has_the_atlas_order_and_predicts_real_correlation(shared):
    assert AAL.index.tolist() == pd.read_csv(shared / "atlas" / "aal116.csv")["name"].tolist()
    signals = np.loadtxt(shared / "formats" / "sub-044_timeseries_aal.csv", delimiter=",")
    upper = np.triu_indices(116, 1)
    correlations, affiliated = np.corrcoef(signals)[upper], AAL.to_numpy()[upper] > 0
    assert correlations[affiliated].mean() > correlations[~affiliated].mean() + 0.1


@pytest.mark.parametrize(
    ("text", "regions", "unmatched"),
    [
        ("1. **Postcentral_L** (touch)\n2) insula r", {"Postcentral_L", "Insula_R"}, []),
        ("Frontal_Sup_Orb_L", {"Frontal_Sup_Orb_L"}, []),
        ("the left superior frontal gyrus and Narnia", {"Frontal_Sup_L"}, ["Narnia"]),
        ("- Right supplementary motor area\n- Thalamus", {"Supp_Motor_Area_R", "Thalamus_L", "Thalamus_R"}, []),
        ("Precuneus_L", {"Precuneus_L"}, []),
        ("Vermis_10, Vermis_1, Cerebelum_100_L", {"Vermis_10"}, ["Vermis_1", "Cerebelum_100_L"]),
        ("Frontal_Sup_Lateral_L; frontal lobe", set(), ["Frontal_Sup_Lateral_L", "frontal lobe"]),
        ("", set(), []),
    ],
)
def test_names_are_found_in_free_text(text, regions, unmatched):
    assert MATCHER.match(text) == (regions, unmatched)


def test_names_may_hold_commas_and_each_other():
    names = ["Temporal Pole", "Cingulate Gyrus, anterior division", "Cingulate Gyrus"]
    assert NameMatcher(names).match("cingulate gyrus, anterior division, Temporal Pole") == (set(names[:2]), [])


@given(
    st.sets(st.sampled_from(AAL.index.tolist()), max_size=10), st.sampled_from([", ", "\n- ", " and ", " ", "\n3. "])
)
def test_any_list_of_names_is_matched_exactly(names, separator):
    assert MATCHER.match(separator.join(sorted(names))) == (names, [])


def test_a_perfect_model_gives_back_the_prior_that_it_knows():
    answers = {
        f"Which brain regions are affiliated with the {region} in the AAL atlas?": ", ".join(AAL.index[AAL[region] > 0])
        for region in AAL
    }
    result = prior_from_language_model(AAL.index, answers.pop, atlas="AAL")
    pd.testing.assert_frame_equal(result.prior, AAL)
    assert not answers


def test_what_is_not_matched_is_reported():
    answers = iter(["Insula_L, Narnia", "Sorry", "Insula_L"])
    with pytest.warns(UserWarning, match="2 hold phrases that match no region, and 2 name no other"):
        result = prior_from_language_model(["Cuneus_L", "Rectus_L", "Insula_L"], lambda question: next(answers))
    assert result.unmatched == {"Cuneus_L": ["Narnia"], "Rectus_L": ["Sorry"]}
    assert result.unanswered == ["Rectus_L", "Insula_L"]
    np.testing.assert_array_equal(result.prior, [[1, 0, 1], [0, 1, 0], [1, 0, 1]])


def test_networks_join_their_members_and_missing_ones_join_nothing():
    prior = prior_from_networks(["a", None, "a", np.nan, "", ""], list("uvwxyz"))
    expected = np.eye(6)
    expected[0, 2] = expected[2, 0] = 1
    pd.testing.assert_frame_equal(prior, pd.DataFrame(expected, list("uvwxyz"), list("uvwxyz")))


def test_named_networks_follow_the_order_of_the_region_names():
    prior = prior_from_networks({"u": 1, "v": 1, "w": 2}, ["w", "u", "v"])
    assert (prior.loc["u", "v"], prior.loc["u", "w"]) == (1, 0)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="'a' is repeated"):
        prior_from_language_model(["a", "a"], str)
    with pytest.raises(TypeError, match="for 'a' it gave list"):
        prior_from_language_model(["a", "b"], list)
    with pytest.raises(ValueError, match="1 region names for 2 networks"):
        prior_from_networks([1, 2], ["a"])
