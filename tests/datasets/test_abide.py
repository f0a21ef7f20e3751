import numpy as np
import pytest
import requests

from skconn.datasets import fetch_abide

# ABIDE's columns, with invented people. The first column has no name, and notes hold quoted commas.
PHENOTYPES = """\
,SUB_ID,SITE_ID,FILE_ID,DX_GROUP,AGE_AT_SCAN,SEX,func_mean_fd,qc_notes_rater_1,qc_rater_1,\
qc_anat_rater_2,qc_func_rater_2,qc_anat_rater_3,qc_func_rater_3
0,1,PITT,no_filename,1,16.5,1,0.3,,OK,OK,OK,OK,OK
1,2,PITT,Pitt_0000002,1,24.5,2,0.2,"ghosting, slight",OK,OK,maybe,OK,OK
2,3,NYU,NYU_0000003,1,9.5,1,0.4,,fail,OK,OK,OK,OK
3,4,NYU,NYU_0000004,2,30.0,1,0.1,,OK,OK,OK,OK,OK
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """nilearn's cache after a download. Each file holds its subject's number."""
    monkeypatch.setattr(requests.Session, "send", lambda *args, **kwargs: pytest.fail("The cache was missed."))
    folder = tmp_path / "ABIDE_pcp" / "cpac" / "filt_noglobal"
    folder.mkdir(parents=True)
    (tmp_path / "ABIDE_pcp" / "Phenotypic_V1_0b_preprocessed1.csv").write_text(PHENOTYPES)
    for site, number in [("Pitt", 2), ("NYU", 3), ("NYU", 4)]:
        path = folder / f"{site}_{number:07d}_rois_cc200.1D"
        np.savetxt(path, np.full((10 + number, 3), number), delimiter="\t", header="#1\t#2\t#3", comments="")
    return tmp_path


def test_scans_line_up_with_their_phenotypes(cache):
    abide = fetch_abide(data_dir=cache, verbose=0)
    assert [(scan.subject, scan.shape, scan.signals[0, 0]) for scan in abide.scans] == [
        ("2", (12, 3), 2),
        ("4", (14, 3), 4),
    ]
    assert abide.labels.tolist() == [1, 0]
    assert abide.sites.tolist() == ["PITT", "NYU"]
    assert abide.scans[0].covariates == {"site": "PITT", "age": 24.5, "sex": "female", "motion": 0.2}


def test_filters_reach_nilearn(cache):
    assert fetch_abide(sites="NYU", quality_checked=False, data_dir=cache, verbose=0).groups.tolist() == ["3", "4"]
    assert fetch_abide(n_subjects=1, data_dir=cache, verbose=0).groups.tolist() == ["2"]


@pytest.mark.parametrize("sites", ["nyu", ["NYU", "Pitt"]])
def test_a_misspelt_site_is_named(cache, sites):
    with pytest.raises(ValueError, match=r"No ABIDE subject.*'(nyu|Pitt)'"):
        fetch_abide(sites=sites, data_dir=cache, verbose=0)


def test_a_real_file_in_the_cache(cache, shared):
    real = (shared / "formats" / "CMU_a_0050642_rois_cc200.1D").read_bytes()
    (cache / "ABIDE_pcp" / "cpac" / "filt_noglobal" / "Pitt_0000002_rois_cc200.1D").write_bytes(real)
    (scan,) = fetch_abide(sites="PITT", data_dir=cache, verbose=0).scans
    assert (scan.shape, scan.signals[0, 0]) == ((236, 200), -9.356274)
