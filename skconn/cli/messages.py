"""The library's errors and warnings as single lines, with flags for keywords."""

import re
import sys

_AS_FLAGS = {
    r"transpose=True|(?<=leave out )transpose|it as \(n_frames, n_regions\)": "--transpose",
    r"check_orientation=False": "--no-orientation-check",
    r"order='table'": "--table-order",
    r"(atlas|pipeline)='(.*?)'": r"--\1 \2",
    r"(?:(?<=with )|(?<=their ids as ))(atlas|pipeline|order)\b": r"--\1",
    r"(?<!['\w])max_fd(?!['\w])": "--max-fd",
    r"overwrite=True": "--overwrite",
    r"(?<=pass )id_column": "--id-column",
    r"n_repeats with leave_out or a splitter": "--repeats with --leave-out",
    r"(?<=lower )n_lags": "--n-lags",
    r"task='(.*?)'": r"--task \1",
    r"use TaskAwareDagRegressor or SignedGCNRegressor": "pass --task regression",
    r"device='(.*?)'": r"--device \1",
    r"(it|each) as Scan\(signals, covariates=.*?\}\)(, with None if the value is unknown)?": "--covariates",
}


class Messages:
    """Tells each message once on stderr."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def tell(self, kind: str, message: object) -> None:
        """Print an error or a warning."""
        line = " ".join(str(message).splitlines())
        for keyword, flag in _AS_FLAGS.items():
            line = re.sub(keyword, flag, line)
        if line not in self._told:
            self._told.add(line)
            print(f"skconn: {kind}: {line}", file=sys.stderr)
