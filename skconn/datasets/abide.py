"""Region signals of the ABIDE I cohort."""

from os import PathLike
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skconn._utils.extras import needs_extra
from skconn._utils.params import POSITIVE_COUNT, StrOptions, shared, validate_params
from skconn.data.scans import Scan

AUTISM = 1
SEXES = {1: "male", 2: "female"}


@validate_params(
    {
        "atlas": [StrOptions({"aal", "cc200", "cc400", "dosenbach160", "ez", "ho", "tt"})],
        "sites": [str, "array-like", None],
        "n_subjects": [*POSITIVE_COUNT, None],
        "data_dir": [str, PathLike, None],
        **shared("verbose"),
    },
    prefer_skip_nested_validation=True,
)
def fetch_abide(
    atlas: str = "cc200",
    *,
    sites: str | list[str] | None = None,
    n_subjects: int | None = None,
    band_pass_filtering: bool = True,
    data_dir: str | PathLike | None = None,
    verbose: int = 1,
    **options: Any,
) -> Bunch:
    """Load ABIDE I region signals as scans, downloading them into nilearn's cache the first time.

    The data are by Di Martino et al. (2014), preprocessed by the Preprocessed Connectomes Project, and are for
    non-commercial research (CC BY-NC-SA). Needs the ``images`` extra.

    Parameters
    ----------
    atlas : {"aal", "cc200", "cc400", "dosenbach160", "ez", "ho", "tt"}
        The parcellation.
    sites : str or list of str, optional
        Sites to keep, such as ``"NYU"``.
    n_subjects : int, optional
        Keep the first so many. The table is sorted by site and diagnosis, so a few may all be of one class.
    band_pass_filtering : bool
        Whether to take the signals filtered to 0.01-0.1 Hz.
    data_dir : path, optional
        The cache, by default nilearn's.
    verbose : int
        Whether nilearn reports on its downloads.
    **options
        Passed to :func:`nilearn.datasets.fetch_abide_pcp`, such as `pipeline`, `global_signal_regression` and
        `quality_checked`.

    Returns
    -------
    scans : list of Scan
        With the subject, and the covariates ``site``, ``age``, ``sex`` and ``motion`` (mean framewise displacement).
    labels : ndarray of shape (n_scans,)
        1 for autism and 0 for control.
    groups, sites : ndarray of shape (n_scans,)
        Each scan's subject and site.
    participants : DataFrame
        ABIDE's phenotypic table, with a row for each scan.
    description : str
        nilearn's description of the data.
    """
    with needs_extra("images"):
        from nilearn.datasets import fetch_abide_pcp

    wanted = [] if sites is None else np.ravel(sites).tolist()
    if wanted:
        options["SITE_ID"] = wanted
    derivative = f"rois_{atlas}"
    abide = fetch_abide_pcp(
        data_dir,
        n_subjects,
        band_pass_filtering=band_pass_filtering,
        derivatives=[derivative],
        verbose=verbose,
        **options,
    )
    participants = abide.phenotypic.reset_index(drop=True)
    absent = set(wanted) - set(participants["SITE_ID"]) if n_subjects is None else set()
    if absent or participants.empty:
        raise ValueError(
            f"No ABIDE subject matches {sorted(absent) or options}. Sites are named in capitals, as in 'NYU' or 'UM_1'."
        )
    scans = [
        Scan(
            signals,
            subject=str(row.SUB_ID),
            covariates={"site": row.SITE_ID, "age": row.AGE_AT_SCAN, "sex": SEXES[row.SEX], "motion": row.func_mean_fd},
            atlas=atlas,
            name=f"Subject {row.SUB_ID}",
        )
        for signals, row in zip(abide[derivative], participants.itertuples(), strict=True)
    ]
    return Bunch(
        scans=scans,
        labels=(participants["DX_GROUP"] == AUTISM).to_numpy(int),
        groups=np.array([scan.subject for scan in scans]),
        sites=participants["SITE_ID"].to_numpy(str),
        participants=participants,
        description=abide.description,
    )
