"""How scans were acquired: their usable frames, censoring and TR."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skconn.data.checks import TR_TOLERANCE
from skconn.data.scans import Record


def acquisition_table(records: Sequence[Record]) -> pd.DataFrame:
    """Return each scan's ``usable`` frames, ``censored`` share and ``tr``, with NaN where they are unknown."""
    usable, total, tr = np.array([(record.n_usable, record.n_frames, record.tr) for record in records], float).T
    return pd.DataFrame({"usable": usable, "censored": 1 - usable / total, "tr": tr})


def protocols(records: Sequence[Record]) -> np.ndarray:
    """Number the TRs, with one number for those that differ only by rounding, and 0 where it is unknown."""
    starts: list[float] = []
    for tr in sorted({record.tr for record in records if record.tr}):
        if not starts or tr > starts[-1] * (1 + TR_TOLERANCE):
            starts.append(tr)
    return np.searchsorted(starts, [record.tr or 0 for record in records], side="right")
