"""BIDS names, and the files that go with a scan: its sidecars, its outliers and its confounds."""

import json
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from skconn.io.files import is_number, naming, read_lines

# The entities that tell a person's recordings apart, in the order of the standard.
RECORDING = ("ses", "task", "acq", "ce", "rec", "dir", "run", "echo")
# Those that tell apart what was made of one recording.
PIPELINE = ("space", "res", "feature", "reg", "strategy", "pipeline", "gsr", "fwhm", "stat", "meas", "desc")

OUTLIERS = ("_outliers.tsv",)
CONFOUNDS = ("desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv", "_motion.tsv")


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
        self._folders: dict[Path, dict[Hashable, list[Path]]] = {}
        self._fmriprep = _by_subject(map(Path, fmriprep))

    def sidecar(self, path: Path, stem: str) -> dict[str, Any]:
        """Return the fields that a file inherits, also from the image behind it. The nearest sidecar wins."""
        entities, others = parse_name(stem)
        found = []
        for depth, folder in enumerate(_folders_above(path) if "sub" in entities else [path.parent]):
            for sidecar in self._listed(folder, {entities.get("sub"), others, ("bold",)}):
                theirs, parts = parse_name(sidecar.stem)
                is_own = parts == others and theirs.items() <= entities.items()
                is_images = parts == ("bold",) and _recording(theirs).items() <= entities.items()
                if sidecar.suffix.lower() == ".json" and (is_own or is_images):
                    found.append((-depth, is_own, len(theirs), sidecar))
        fields: dict[str, Any] = {}
        for *_, sidecar in sorted(found):
            with naming(sidecar):
                content = json.loads("\n".join(read_lines(sidecar)))
            if isinstance(content, dict):
                fields |= _with_tr(content, is_halfpipe="feature" in entities)
        return fields

    def find(self, path: Path, stem: str, endings: tuple[str, ...]) -> Path | None:
        """Return the table of the same recording whose name has the first of these endings."""
        entities = parse_name(stem)[0]
        if subject := entities.get("sub"):
            tables = self._fmriprep.get(subject, []) + self._listed(path.parent, {subject})
            for table in (table for ending in endings for table in tables if table.name.lower().endswith(ending)):
                if _unpadded(parse_name(table.stem)[0]) == _unpadded(entities):
                    return table
        return None

    def _listed(self, folder: Path, keys: set[Hashable]) -> list[Path]:
        if folder not in self._folders:
            self._folders[folder] = _by_subject(folder.iterdir() if os.access(folder, os.R_OK) else ())
        return [path for key in keys for path in self._folders[folder].get(key, ())]


def _folders_above(path: Path) -> Iterator[Path]:
    """Yield a file's folders up to its dataset's root."""
    folder = path.parent
    yield folder
    while (folder.name or folder.absolute().name).startswith(("func", "ses-", "sub-")):
        yield (folder := folder.absolute().parent)


def _with_tr(fields: dict[str, Any], is_halfpipe: bool) -> dict[str, Any]:
    """Return the fields with the TR as a positive number, or without it. HALFpipe stores it as the frequency."""
    tr, frequency = (str(fields.pop(key, None)) for key in ("RepetitionTime", "SamplingFrequency"))
    for text, power in [(tr, 1), (frequency, 1 if is_halfpipe else -1)]:
        if is_number(text) and 0 < (number := float(text.replace(",", "."))) < np.inf:
            return fields | {"RepetitionTime": number**power}
    return fields


def _by_subject(paths: Iterable[Path]) -> dict[Hashable, list[Path]]:
    """File those of no subject under their other words."""
    found: dict[Hashable, list[Path]] = defaultdict(list)
    for path in paths:
        if path.name.lower().endswith((".json", *OUTLIERS, *CONFOUNDS)):
            entities, others = parse_name(path.stem)
            found[entities.get("sub", others)].append(path)
    return found


def _recording(entities: dict[str, str]) -> dict[str, str]:
    return {key: label for key, label in entities.items() if key == "sub" or key in RECORDING}


def _unpadded(entities: dict[str, str]) -> dict[str, str]:
    """Tools differ in how they pad a run's number."""
    return _recording(entities) | {"run": entities.get("run", "").lstrip("0")}
