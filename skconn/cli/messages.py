"""The library's errors and warnings as single lines, with flags for keywords and files for numbers of scans."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

_AS_FLAGS = {
    r"transpose=True|(?<=leave out )transpose|it as \(n_frames, n_regions\)": "--transpose",
    r"check_orientation=False": "--no-orientation-check",
    r"overwrite=True": "--overwrite",
    r"(?<=pass )id_column": "--id-column",
    r"n_repeats with leave_out or a splitter": "--repeats with --leave-out",
    r"(?<=lower )n_lags": "--n-lags",
    r"device='(.*?)'": r"--device \1",
    r"(it|each) as Scan\(signals, covariates=.*?\}\)(, with None if the value is unknown)?": "--covariates",
}


class Messages:
    """Tells each message once on stderr. `paths` are the files behind the scans, once those are read."""

    def __init__(self) -> None:
        self.paths: Sequence[Path] = ()
        self._told: set[str] = set()

    def tell(self, kind: str, message: object) -> None:
        """Print an error or a warning."""
        line = " ".join(str(message).splitlines())
        for keyword, flag in _AS_FLAGS.items():
            line = re.sub(keyword, flag, line)
        if self.paths:
            from skconn.benchmark.scoring import rename_scans

            line = rename_scans(line, self.paths)
        if line not in self._told:
            self._told.add(line)
            print(f"skconn: {kind}: {line}", file=sys.stderr)
