"""BIDS names, and the files that go with a scan: its sidecars, its outliers and its confounds."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from skconn.io.files import check_size, naming

# The entities that tell a person's recordings apart, in the order of the standard.
RECORDING = ("ses", "task", "acq", "ce", "rec", "dir", "run", "echo")
# Those that tell apart what was made of one recording.
PIPELINE = ("space", "res", "feature", "reg", "strategy", "pipeline", "gsr", "fwhm", "stat", "meas", "desc")

_COMPANIONS = (".json", "_outliers.tsv", "_timeseries.tsv", "_regressors.tsv", "_motion.tsv")


@lru_cache(maxsize=4096)
def parse_name(stem: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return a name's entities, and its other parts, which end with its suffix. Do not change the result."""
    from nilearn.interfaces.bids import parse_bids_filename

    parts = stem.split("_")
    parsed = parse_bids_filename(f"{stem}_.")["entities"] if "-" in stem else {}
    # The parser cuts sub-01-a to sub-01, which would merge people.
    entities = {key: label for key, label in parsed.items() if label and key.islower() and f"{key}-{label}" in parts}
    others = tuple(part for part in parts if part.partition("-")[0] not in entities)
    return entities, others


class Companions:
    """Finds the files that go with scans, listing each folder once. Confounds may be among `fmriprep`."""

    def __init__(self, fmriprep: Iterable[str] = ()) -> None:
        self._folders: dict[str, dict[str | None, list[str]]] = {}
        self._last: tuple[Path | None, dict] = None, {}
        self._fmriprep = _by_subject(fmriprep)

    def tr(self, path: Path, stem: str) -> float | None:
        """Return the TR that the nearest sidecar gives."""
        entities, _ = parse_name(stem)
        fields = self.sidecar(path, stem)
        positive = {
            key: value for key, value in fields.items() if isinstance(value, int | float) and 0 < value < np.inf
        }
        if "RepetitionTime" in positive:
            return float(positive["RepetitionTime"])
        if "SamplingFrequency" in positive:
            # HALFpipe stores the TR under this name.
            return float(positive["SamplingFrequency"]) ** (1 if "feature" in entities else -1)
        return None

    def lost_frames(self, path: Path, stem: str) -> bool:
        """Tell whether giga_connectome deleted frames, whose places it does not record."""
        return bool(self.sidecar(path, stem).get("NumberOfVolumesDiscardedByMotionScrubbing"))

    def sidecar(self, path: Path, stem: str) -> dict:
        """Return the fields that a file inherits, also from the image behind it. The nearest sidecar wins."""
        if self._last[0] is not path:
            self._last = path, self._inherited(path, stem)
        return self._last[1]

    def _inherited(self, path: Path, stem: str) -> dict:
        entities, others = parse_name(stem)
        found, folder = [], os.path.dirname(path)  # noqa: PTH120, since pathlib would take longer than the reading
        for depth in range(4):
            for name in self._listed(folder, entities.get("sub")):
                if name.endswith(".json"):
                    theirs, parts = parse_name(os.path.basename(name)[:-5])  # noqa: PTH119
                    if parts == others and theirs.items() <= entities.items():
                        found.append((-depth, True, len(theirs), name))
                    elif parts == ("bold",) and _recording(theirs).items() <= entities.items():
                        found.append((-depth, False, len(theirs), name))
            folder, name = os.path.split(os.path.abspath(folder))  # noqa: PTH100
            if "sub" not in entities or not name.startswith(("func", "ses-", "sub-")):
                break
        fields: dict = {}
        for *_, name in sorted(found):
            with naming(name):
                check_size(Path(name).stat().st_size)
                content = json.loads(Path(name).read_bytes())
            if isinstance(content, dict):
                if "SamplingFrequency" in content:
                    fields.pop("RepetitionTime", None)
                fields |= content
        return fields

    def find(self, path: Path, stem: str, endings: tuple[str, ...]) -> Path | None:
        """Return the table of the same recording whose name has the first of these endings."""
        recording = _recording(parse_name(stem)[0])
        if subject := recording.get("sub"):
            names = self._fmriprep.get(subject, []) + self._listed(os.path.dirname(path), subject)  # noqa: PTH120
            for name in (name for ending in endings for name in names if name.endswith(ending)):
                if _numbered(_recording(parse_name(Path(name).stem)[0])) == _numbered(recording):
                    return Path(name)
        return None

    def _listed(self, folder: str, subject: str | None) -> list[str]:
        if folder not in self._folders:
            names = os.listdir(folder or ".") if os.access(folder or ".", os.R_OK) else []  # noqa: PTH208
            self._folders[folder] = _by_subject(os.path.join(folder, n) for n in names if n.endswith(_COMPANIONS))  # noqa: PTH118
        listed = self._folders[folder]
        return listed.get(None, []) + (listed.get(subject, []) if subject else [])


def _by_subject(paths: Iterable[str]) -> dict[str | None, list[str]]:
    found = defaultdict(list)
    for path in paths:
        if path.endswith(_COMPANIONS) and (not path.endswith("_timeseries.tsv") or "desc-confounds" in path):
            found[parse_name(Path(path).stem)[0].get("sub")].append(path)
    return found


def _recording(entities: dict[str, str]) -> dict[str, str]:
    return {key: label for key, label in entities.items() if key == "sub" or key in RECORDING}


def _numbered(entities: dict[str, str]) -> dict[str, str]:
    """Tools differ in how they pad a run's number."""
    return entities | {"run": entities.get("run", "").lstrip("0")}
