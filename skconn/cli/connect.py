"""``skconn connect``."""

import json
import re
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

import skconn
from skconn._utils.parallel import progress
from skconn.cli.common import configure
from skconn.cli.study import read_study, write_record
from skconn.data.scans import DeadRegionWarning, Scan, region_labels
from skconn.io.writing import atomic_write, check_output, write_table

_ENTITY = re.compile(r"(?<![^_])(ses|task|acq|ce|rec|dir|run|echo|space|atlas|seg|feature|desc)-([a-zA-Z0-9]+)")
_SCANS_A_BATCH = 32


def run(args: Namespace) -> None:
    """Write a matrix and a sidecar a scan, then one long table of all edges."""
    transformer = make_transformer(args)
    measure = f"meas-{args.method.replace('-', '')}"
    table_path = args.output / f"{measure}_edges.tsv"
    check_output(table_path, args.overwrite)
    cohort = read_study(args)
    stems = _bids_stems(cohort.paths, cohort.groups)
    paths = [args.output / stem.partition("_")[0] / f"{stem}_{measure}_relmat.tsv" for stem in stems]
    for path in paths:
        check_output(path, args.overwrite)
        check_output(path.with_suffix(".json"), args.overwrite)
    transformer.fit(cohort.scans)

    regions = pd.Categorical(region_labels(transformer))
    scans, subjects = pd.Categorical(stems), pd.Categorical(cohort.groups)
    tables = []
    graphs = _weights_by_lag(configure(transformer, verbose=0), cohort.scans)
    for index, weights in enumerate(progress(graphs, "Writing", args.verbose, len(paths))):
        directed = args.method == "svar" or not np.allclose(weights[0], weights[0].T)
        matrix = pd.DataFrame(weights[0], columns=list(regions))
        matrix.insert(0, "source", regions, allow_duplicates=True)
        write_table(matrix, paths[index], args.overwrite)
        sidecar = _sidecar(transformer, cohort.scans[index], cohort.paths[index], directed)
        with atomic_write(paths[index].with_suffix(".json"), args.overwrite) as draft:
            draft.write_text(json.dumps(sidecar, indent=2) + "\n")
        lags, sources, targets = np.nonzero(weights if directed else np.triu(weights, 1))
        owner = np.full(len(lags), index)
        edges = {
            "subject": subjects[owner],
            "scan": scans[owner],
            "source": regions[sources],
            "target": regions[targets],
        }
        tables.append(pd.DataFrame(edges | {"lag": lags.astype(np.int16), "weight": weights[lags, sources, targets]}))
    write_table(pd.concat(tables, ignore_index=True), table_path, args.overwrite)
    write_record(args, cohort, table_path)
    print(f"Wrote the graphs of {len(paths)} scans to {args.output}, and their edges to {table_path}.")


def make_transformer(args: Namespace) -> Any:
    """Return the transformer of ``--method``, which gives matrices."""
    options = {key: value for key in ("n_lags", "structure") if (value := getattr(args, key)) is not None}
    transformer: Any
    if args.method == "svar":
        transformer = skconn.SVARDagConnectivity(**options)
    elif options:
        raise ValueError("--n-lags and --structure belong to --method svar. Leave them out.")
    elif args.method == "affinity":
        transformer = skconn.AffinityConnectivity()
    else:
        transformer = skconn.FunctionalConnectivity(args.method.replace("-", " "))
    settings = {"n_jobs": args.n_jobs, "device": args.device, "random_state": args.seed, "verbose": args.verbose}
    return configure(transformer, output="matrix", **settings)


def _weights_by_lag(transformer: Any, scans: list[Scan]) -> Iterator[np.ndarray]:
    """Yield each scan's weights, of shape (1 + n_lags, n_regions, n_regions), holding few scans' at a time."""
    for batch in gen_batches(len(scans), _SCANS_A_BATCH):
        with warnings.catch_warnings(action="ignore", category=DeadRegionWarning):  # fit has told of them.
            if hasattr(transformer, "decompose"):
                parts = transformer.decompose(scans[batch])
                weights = np.concatenate([parts.contemporaneous[:, np.newaxis], parts.lagged], axis=1)
            else:
                weights = transformer.transform(scans[batch])[:, np.newaxis]
        yield from weights


def _bids_stems(paths: Sequence[Path], subjects: Sequence[str]) -> list[str]:
    """Name each scan by its subject and its file's entities, and number those that would share a name."""
    stems = []
    for path, subject in zip(paths, subjects, strict=True):
        label = re.sub(r"^sub[-_]|[\W_]", "", subject, flags=re.IGNORECASE)
        stems.append("_".join([f"sub-{label}", *map("-".join, _ENTITY.findall(path.name))]))
    totals, seen = Counter(stems), Counter[str]()
    for index, stem in enumerate(stems):
        if totals[stem] > 1:
            seen[stem] += 1
            stems[index] += f"_scan-{seen[stem]}"
    return stems


def _sidecar(transformer: Any, scan: Scan, source: Path, directed: bool) -> dict[str, Any]:
    return {
        "Description": "Weights at lag 0." + " The region of each row drives that of each column." * directed,
        "Directed": directed,
        "Sources": [str(source)],
        "Frames": scan.shape[0],
        **({"RepetitionTime": scan.tr} if scan.tr else {}),
        "Estimator": type(transformer).__name__,
        "Parameters": transformer.get_params(deep=False),
        "GeneratedBy": [{"Name": "skconn", "Version": skconn.__version__}],
    }
