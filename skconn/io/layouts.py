"""How each tool names its files, and so what a path says of the recording in it."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skconn.io.bids import PIPELINE, RECORDING, parse_name

# Where a tool writes a recording in two formats, the one that comes first here is read.
SUFFIXES = (".tsv", ".mat", ".npy", ".npz", ".ptseries.nii", ".pconn.nii", ".1d", ".netts", ".csv", ".txt", "")


class Layout(NamedTuple):
    """One tool's files. The patterns' groups are BIDS entities, `atlas`, `pipeline` or `position`."""

    tool: str
    series: str  # matches the whole name of a time series, without its suffix
    matrices: str = ""  # that of a connectivity matrix
    suffix: str = ""  # matches the start of their suffix
    folders: str = ""  # matches the whole name of a folder of the tool's
    preferred: tuple[str, ...] = ()  # of several pipelines, those that match the first of these that any matches
    raw: str = ""  # found in the names of series that are not denoised
    first_position: int = 0  # where the tool numbers its inputs, and does not name them
    first_session: str | None = None  # where the tool names only the later ones
    regions_as_rows: bool = False
    joins_runs: bool = False  # also writes a person's runs as one


PLAIN = Layout("plain", ".*")
LAYOUTS = (
    Layout("AFNI", series=r"(?P<sub>.+?)(_000)?", suffix=".netts", regions_as_rows=True),
    Layout(
        "CONN",
        series=r"d?ROI_(?P<sub>Subject(?P<position>\d+))(_(?P<pipeline>Condition\d+)|_Session(?P<run>\d+))?",
        matrices=r"resultsROI_(?P<sub>Subject(?P<position>\d+))_(?P<pipeline>Condition\d+)",
        preferred=("^Condition0+$", "Condition"),  # condition 0 holds the frames of all the others
        raw=r"^ROI.*_Session",
        first_position=1,
    ),
    Layout("FSL", series=r"dr_stage1_(?P<sub>subject(?P<position>\d{5}))"),
    Layout(
        "DPABI",
        series=r"ROISignals_(?P<sub>.+)",
        matrices=r"ROICorrelation_((?P<pipeline>FisherZ)_)?(?P<sub>.+)",
        folders=r"(S(?P<ses>\d+)_)?(Results|(ROISignals_)?(?P<pipeline>(Fun|Surf|Volu)\w*?)(_ROISignals)?)",
        first_session="1",
        preferred=("^(?!.*FisherZ)",),
    ),
    Layout(
        "ADHD-200",
        series=r"(?P<pipeline>sf?nwmrda)(?P<sub>\d+)_session_(?P<ses>\d+)_rest_(?P<run>\d+)_(?P<atlas>.+)_TCs",
        preferred=("sfnwmrda",),  # filtered
    ),
    Layout("ABIDE", series=r"(?P<sub>.+)_rois_(?P<atlas>[a-z]+\d*)"),
    Layout(
        "HCP",
        series=r"((?P<sub>\d{6})[_.])?[rt]fMRI_(?P<task>[A-Z]+\d?)_(7T_)?(?P<dir>LR|RL|AP|PA)([_.](?P<pipeline>\D.*))?",
        folders=r"(?P<sub>\d{6})|MNINonLinear|Results|[rt]fMRI_.*",
        preferred=("clean",),
    ),
    Layout(
        "XCP-D",
        series=r"sub-.*_stat-mean_timeseries",
        matrices=r"sub-.*_stat-pearsoncorrelation_.*(relmat|boldmap)",
        preferred=(r"^(?!.*desc-\d+volumes)",),  # the others are matrices of a sample of the frames
        joins_runs=True,
    ),
    # C-PAC, HALFpipe, giga_connectome, and other files that are named for what they hold
    Layout(
        "BIDS",
        series=r"(?i).*(time_?series|_TCs$|^dr_stage1_).*",
        matrices=r"(?i).*_(relmat|conmat|correlations|desc-correlation_matrix)",
    ),
    Layout("BIDS", series=".*", suffix=".ptseries"),
    Layout("BIDS", series="", matrices=".*", suffix=".pconn"),
)


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z\d])(?:{pattern})(?![a-z\d])", re.IGNORECASE)


_SUFFIX = re.compile(r"(\.p(?:tseries|conn)\.nii|\.(?:1d|[a-z]\w*))?(?:\.gz)?$", re.IGNORECASE)
_NOT_SIGNALS = _words(
    r"confounds|regressors|participants|phenotypic|readme|license|changes|sessions|desc-motion|meas-[a-z]+_edges"
    r"|ROI_OrderKey|^(?-i:rp)|stat-coverage|desc-covariance_matrix|(?<!-)(?:motion|outliers|events|design|qc|dseg)$"
    r"|(?:labels|names|coords|coordinates|lut)$"
)
_NOT_FUNCTIONAL = re.compile(r"anat|dwi|dti|fmap|sourcedata|.*_INDIV", re.IGNORECASE)
_KEYS = {"sub", "atlas", "seg", "den", *RECORDING, *PIPELINE}
_KIND = _words("timeseries|bold|boldmap|relmat|conmat")
_SUBJECT = _words(r"sub(?:j|ject)?_?\d+(?!_\d\d)")
# What people write where BIDS has entities. Underscores only keep the groups' names apart.
_WORDS = _words(
    r"(?:session|ses|visit|timepoint|wave|day)[_-]?(?P<ses>\d\d?)|(?P<ses__>pre|post|tp\d|baseline|follow_?up|retest)"
    r"|(?<=\d[-_.])(?:[tv](?P<ses_>\d)|(?:scan|r)(?P<run_>\d))"  # after an id, and not as one
    r"|run_?(?P<run>\d\d?)|(?P<task>rest_?\d|condition\d+)|(?P<dir>LR|RL)"
    r"|(?:rois_)?(?P<atlas>aal\d*|ho|msdl|cc[24]00|yeo1?7|(?:craddock|dosenbach|difumo|power|shen)\d{2,4}"
    r"|(?:brainnetome|glasser|gordon|schaefer)\d{0,4})"
    r"|(?P<pipeline>(?:no)?filt_(?:no)?global|(?:no_?)?gsr|raw|denoised|clean(?:ed)?|(?:un)?(?:filtered|smoothed))"
)


@dataclass
class File:
    """A file, or an array in one, with what its path says."""

    path: Path
    relative: str  # below the folder that all files share
    stem: str
    suffix: str
    layout: Layout = PLAIN
    is_matrix: bool = False
    subject: str = ""  # an id, or the words among which it stands
    is_bids: bool = False  # the subject is a BIDS label
    position: int | None = None  # among the tool's inputs, from 0
    entities: dict[str, str] = field(default_factory=dict)  # those of RECORDING
    rest: str = ""  # the name's other words, which tell recordings apart too
    folder: str = ""  # the folders' other words
    atlas: str | None = None
    pipeline: str = ""
    array: np.ndarray | None = None
    member: str = ""  # which of the file's arrays
    rows: list = field(default_factory=list)  # the participants table's, once matched
    values: dict[str, Any] = field(default_factory=dict)  # their labels and covariates

    @property
    def name(self) -> str:
        return f"{self.path}{self.member}"

    @property
    def named(self) -> dict[str, str]:
        """The BIDS entities of the recording and of how it was processed."""
        own = parse_name(self.stem)[0]
        atlas = {"atlas": self.atlas} if self.atlas and "seg" not in own else {}
        return self.entities | atlas | {key: label for key, label in own.items() if key in ("seg", *PIPELINE)}

    @property
    def recording(self) -> tuple:
        """Equal for all files of one recording."""
        return self.subject, self.rest, self.member, *self.entities.items()


def split_suffix(name: str) -> tuple[str, str]:
    """Return a file's stem, and its suffix in lower case and without ``.gz``."""
    stem, suffix, *_ = _SUFFIX.split(name, maxsplit=1)
    return stem, (suffix or "").lower()


def why_no_signals(relative: str) -> str | None:
    """Say why a path, below the folder that was searched, holds no functional signals."""
    *folders, name = relative.split("/")
    stem, suffix = split_suffix(name)
    if suffix not in SUFFIXES:
        return "not a format of region signals"
    if found := _NOT_SIGNALS.search(stem):
        return f"named {found[0]!r}"
    return next((f"in a folder {folder!r}" for folder in folders if _NOT_FUNCTIONAL.fullmatch(folder)), None)


def describe(path: Path, relative: str, atlases: tuple[str, ...] = ()) -> File:
    """Read a path, below the folder that all files share. `atlases` are further words that name one."""
    folders, _, name = relative.rpartition("/")
    file = File(path, relative, *split_suffix(name))
    named: dict[str, str] = {}
    for layout, is_matrix, pattern in _patterns(file.suffix):
        if match := pattern.fullmatch(file.stem):
            file.layout, file.is_matrix = layout, is_matrix or file.suffix == ".pconn.nii"
            named = {key: value for key, value in match.groupdict().items() if value}
            break
    found: dict[str, str] = {}
    own, pipeline, places = named.pop("sub", "" if named else file.stem), [named.pop("pipeline", "")], []
    for folder in filter(None, folders.split("/")):
        if file.layout.folders and (match := re.fullmatch(file.layout.folders, folder)):
            named = {key: value for key, value in match.groupdict().items() if value} | named
            pipeline.append(named.pop("pipeline", ""))
        elif folder not in ("func", own):
            places.append(_other_words(folder, found, pipeline, atlases))
    words = _other_words(own or named.pop("sub", ""), found, pipeline, atlases)
    found |= named

    file.entities = {key: found[key] for key in RECORDING if key in found}
    file.atlas = found.get("atlas") or found.get("seg")
    pipeline = [f"{key}-{found[key]}" for key in PIPELINE if key in found] + pipeline
    file.pipeline = "_".join(dict.fromkeys(filter(None, pipeline)))
    if "position" in found:
        file.position = int(found["position"]) - file.layout.first_position
    file.folder = "_".join(filter(None, places))
    if "sub" in found:
        file.subject, file.is_bids, file.rest = f"sub-{found['sub']}", True, _KIND.sub("", words).strip("_")
    elif words and file.layout.tool not in ("plain", "BIDS"):
        file.subject = words
    else:
        whole = "_".join(filter(None, [file.folder, words])) or file.stem
        end = marked.end() if (marked := _SUBJECT.search(whole)) else len(whole)
        file.subject, file.rest, file.folder = whole[:end], words, ""
    return file


@lru_cache
def _patterns(suffix: str) -> list[tuple[Layout, bool, re.Pattern[str]]]:
    return [
        (layout, is_matrix, re.compile(pattern))
        for layout in LAYOUTS
        for is_matrix, pattern in ((True, layout.matrices), (False, layout.series))
        if pattern and suffix.startswith(layout.suffix)
    ]


def _other_words(name: str, found: dict[str, str], pipeline: list[str], atlases: tuple[str, ...]) -> str:
    """Add what a folder's or a file's name says to `found` and `pipeline`, and return the rest."""
    entities, others = parse_name(name)
    found |= {key: label for key, label in entities.items() if key in _KEYS}
    text = "_".join([*(f"{key}-{label}" for key, label in entities.items() if key not in _KEYS), *others])

    def take(match: re.Match[str]) -> str:
        key, word = (match.lastgroup or "atlas").rstrip("_"), match[match.lastindex or 0]
        if key == "pipeline":
            pipeline.append(word)
        return "" if key == "pipeline" or found.setdefault(key, word) == word else match[0]

    if atlases:
        text = _words("|".join(map(re.escape, atlases))).sub(take, text)
    return "_".join(re.findall(r"[^\W_]+(?:[-+][^\W_]+)*", _WORDS.sub(take, text))) if text else ""
