"""Writing a cohort's graphs as a BIDS derivative."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

import skconn
from skconn.io.bids import RECORDING
from skconn.io.writing import atomic_write, check_output, defuse

_ENTITIES = (*RECORDING, "chunk", "space", "atlas", "seg", "res", "feature", "reg", "desc")
# The standard has no connectivity matrices yet; their names follow its extension proposal 17.
_IGNORED = "*_relmat.*\n*_edges.tsv*\n"


class Graph(NamedTuple):
    """What is written of one scan."""

    weights: np.ndarray  # (1 + n_lags, n_regions, n_regions)
    is_directed: bool
    fields: dict[str, Any]  # for its sidecar


class Derivative:
    """A folder with a matrix and a sidecar a scan, and one long table of all edges. Checks its paths when made."""

    def __init__(self, folder: Path, measure: str, overwrite: bool) -> None:
        self.folder, self.measure, self.overwrite = folder, f"meas-{measure}", overwrite
        self.table = folder / f"{self.measure}_edges.tsv"
        check_output(self.table, overwrite)

    def name(self, subjects: Sequence[str], entities: Sequence[Mapping[str, str]], sources: Sequence[Path]) -> None:
        """Choose each scan's file, and refuse now those that exist."""
        labels = _subject_labels(subjects)
        named = [{"sub": labels[subject]} | dict(own) for subject, own in zip(subjects, entities, strict=True)]
        totals, seen = Counter(map(_stem, named)), Counter[str]()
        for own in (own for own in named if totals[_stem(own)] > 1):
            seen[stem := _stem(own)] += 1
            own["chunk" if "run" in own else "run"] = str(seen[stem])
        self.subjects, self.sources, self.stems = subjects, sources, list(map(_stem, named))
        folders = [[_stem({key: own[key]}) for key in ("sub", "ses") if key in own] for own in named]
        self.paths = [
            self.folder.joinpath(*folder, "func", f"{stem}_{self.measure}_relmat.tsv")
            for folder, stem in zip(folders, self.stems, strict=True)
        ]
        for path in (path for matrix in self.paths for path in (matrix, matrix.with_suffix(".json")) if path.exists()):
            check_output(path, self.overwrite)

    def write(self, graphs: Iterable[Graph], regions: Iterable[Any], decided: np.ndarray | None = None) -> None:
        """Write all files beside their places, and move them there once the last is whole.

        Given a mask of the `decided` arrows, the table has the column ``undecided``.
        """
        names = list(map(_cell, regions))
        root = Path(os.path.commonpath([source.absolute().parent for source in self.sources]))
        description, link = self._description(root)
        pairs = np.empty(0, object)
        with atomic_write(self.table, self.overwrite) as draft:
            with draft.open("wb") as table:
                table.write(b"subject\tscan\tsource\ttarget\tlag\tweight" + b"\tundecided" * (decided is not None))
                for index, graph in enumerate(graphs):
                    if not len(pairs):
                        lags = range(len(graph.weights))
                        pairs = np.array(
                            [b"\n%b\t%b\t%d\t" % (a, b, k) for k in lags for a in names for b in names], object
                        )
                    owner = b"\n%b\t%b\t" % (_cell(self.subjects[index]), self.stems[index].encode())
                    table.write(_edge_rows(graph, pairs, decided).replace(b"\n", owner))
                    source = f"bids:{link}:{self.sources[index].absolute().relative_to(root).as_posix()}"
                    draft.with_name(f"{index}.tsv").write_bytes(_matrix_rows(graph.weights[0], names))
                    draft.with_name(f"{index}.json").write_bytes(_json({"Sources": [source]} | graph.fields))
                table.write(b"\n")
            for index, path in enumerate(self.paths):
                path.parent.mkdir(parents=True, exist_ok=True)
                for suffix in (".tsv", ".json"):
                    draft.with_name(f"{index}{suffix}").replace(path.with_suffix(suffix))
            if description:
                with atomic_write(self.folder / "dataset_description.json", overwrite=True) as path:
                    path.write_bytes(_json(description))
                if not (ignored := self.folder / ".bidsignore").exists():
                    ignored.write_text(_IGNORED)

    def _description(self, sources: Path) -> tuple[dict[str, Any] | None, str]:
        """Return the dataset's description, or None if the folder is another tool's, and its link to the sources."""
        path = self.folder / "dataset_description.json"
        ours: dict[str, Any] = {
            "Name": "skconn brain graphs",
            "BIDSVersion": "1.10.1",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "skconn", "Version": skconn.__version__}],
        }
        description = json.loads(path.read_bytes()) if path.exists() else ours
        links = description.setdefault("DatasetLinks", {})
        place = Path(os.path.relpath(sources, self.folder)).as_posix()
        link = next((name for name in links if links[name] == place), f"source{len(links) or ''}")
        links[link] = place
        return description if description.get("Name") == ours["Name"] else None, link


def _subject_labels(subjects: Iterable[str]) -> dict[str, str]:
    """Make ids BIDS labels. Those that differ only in punctuation or case stay apart."""
    labels, seen = {}, Counter[str]()
    for subject in dict.fromkeys(subjects):
        label = _label(re.sub(r"^sub[-_]", "", subject, flags=re.IGNORECASE))
        seen[label.lower()] += 1
        labels[subject] = label if seen[label.lower()] == 1 else f"{label}+{seen[label.lower()]}"
    return labels


def _label(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9+]", "", text) or "x"


def _stem(entities: Mapping[str, str]) -> str:
    return "_".join(f"{key}-{_label(entities[key])}" for key in ("sub", *_ENTITIES) if key in entities)


def _cell(value: Any) -> bytes:
    """Return text as `write_table` would, but on one line."""
    csv.writer(line := io.StringIO(), delimiter="\t", lineterminator="").writerow(
        [defuse(str(value)).replace("\n", " ")]
    )
    return line.getvalue().encode()


def _numbers(values: np.ndarray) -> bytes:
    """Write the shortest digits that read back the same, in a thirtieth of pandas' time."""
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)


def _matrix_rows(matrix: np.ndarray, names: list[bytes]) -> bytes:
    rows = (_numbers(row)[1:-1].replace(b",", b"\t") for row in matrix)
    return b"\n".join([b"\t".join([b"source", *names]), *map(b"\t".join, zip(names, rows, strict=True)), b""])


def _edge_rows(graph: Graph, pairs: np.ndarray, decided: np.ndarray | None) -> bytes:
    edges = np.flatnonzero(graph.weights if graph.is_directed else np.triu(graph.weights, 1))
    parts = [b""] * (3 * len(edges))
    if parts:
        parts[::3], parts[1::3] = pairs[edges].tolist(), _numbers(graph.weights.take(edges))[1:-1].split(b",")
    if decided is not None:
        undecided = (edges < decided.size) & ~decided.take(edges, mode="wrap")  # time directs a lagged edge
        parts[2::3] = np.where(undecided, b"\tTrue", b"\tFalse").tolist()
    return b"".join(parts)


def _json(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(
        fields, default=repr, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    )
