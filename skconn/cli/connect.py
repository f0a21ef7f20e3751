"""``skconn connect``."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

import skconn
from skconn._utils.parallel import progress
from skconn.cli.common import configure
from skconn.cli.study import read_study, write_record
from skconn.data.graphs import Graphs
from skconn.data.scans import DeadRegionWarning, Matrix, as_scans, region_labels
from skconn.io.derivative import Derivative, Graph

_SCANS_A_BATCH = 32


def run(args: Namespace) -> None:
    """Write a matrix and a sidecar a scan, and one long table of all edges."""
    transformer = make_transformer(args)
    derivative = Derivative(args.output, args.method.replace("-", ""), args.overwrite)
    if len(args.atlas or ()) > 1:
        raise ValueError("connect writes one atlas at a time. Give --atlas one name.")
    cohort = read_study(args)
    if isinstance(cohort.scans, Graphs) and args.method in ("svar", "feedback", "affinity"):
        raise ValueError(f"{args.method} needs time series, and these files hold matrices. Pass --method tangent.")
    derivative.name(cohort.groups, cohort.entities, cohort.paths)
    transformer.fit(cohort.scans)
    graphs = _graphs(configure(transformer, verbose=0), cohort.scans)
    shown = progress(graphs, "Writing", args.verbose, len(cohort.paths))
    derivative.write(shown, region_labels(transformer), getattr(transformer, "decided_", None))
    write_record(args, cohort, derivative.table)
    print(f"Wrote the graphs of {len(cohort.paths)} scans to {args.output}, and their edges to {derivative.table}.")


def make_transformer(args: Namespace) -> Any:
    """Return the transformer of ``--method``, which gives matrices."""
    options = {key: value for key in ("n_lags", "structure") if (value := getattr(args, key)) is not None}
    transformer: Any
    if args.method == "svar":
        transformer = skconn.SVARDagConnectivity(**options)
    elif args.method == "feedback" and "structure" not in options:
        transformer = skconn.FeedbackConnectivity(**options)
    elif options:
        raise ValueError("--n-lags and --structure belong to --method svar; feedback takes --n-lags. Leave them out.")
    elif args.method == "affinity":
        transformer = skconn.AffinityConnectivity()
    else:
        transformer = skconn.FunctionalConnectivity(args.method.replace("-", " "))
    settings = {"n_jobs": args.n_jobs, "device": args.device, "random_state": args.seed, "verbose": args.verbose}
    return configure(transformer, output="matrix", **settings)


def _graphs(transformer: Any, scans: Any) -> Iterator[Graph]:
    """Yield each scan's graph, holding few at a time."""
    model = {
        "Estimator": type(transformer).__name__,
        "Parameters": transformer.get_params(deep=False),
        "GeneratedBy": [{"Name": "skconn", "Version": skconn.__version__}],
    }
    for batch in gen_batches(len(scans), _SCANS_A_BATCH):
        with warnings.catch_warnings(action="ignore", category=DeadRegionWarning):  # fit has told of them.
            if has_lags := hasattr(transformer, "decompose"):
                parts = transformer.decompose(scans[batch])
                stack = np.concatenate([parts.contemporaneous[:, np.newaxis], parts.lagged], axis=1)
            else:
                stack = np.asarray(transformer.transform(scans[batch]))[:, np.newaxis]
        for weights, scan in zip(stack, as_scans(scans[batch]), strict=True):
            is_directed = has_lags or bool(np.abs(weights[0] - weights[0].T).max() > 1e-6)
            fields = {
                "Description": "Weights at lag 0."
                + " The region of each row drives that of each column." * is_directed,
                "Directed": is_directed,
                "Frames": None if isinstance(scan, Matrix) else scan.shape[0],
                "RepetitionTime": scan.tr,
            }
            yield Graph(
                weights, is_directed, {key: value for key, value in fields.items() if value is not None} | model
            )
