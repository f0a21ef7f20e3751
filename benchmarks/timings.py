"""CPU seconds on one core for every public estimator, function and command, on a small and a large simulated cohort.

Usage: python benchmarks/timings.py [--sizes small large] [--only TEXT ...]
"""

import argparse
import inspect
import os
import subprocess
import sys
import time
import warnings
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from threadpoolctl import threadpool_limits

import skconn
from skconn import baselines, benchmark, inspection, io, plotting, priors
from skconn.datasets import make_cohort
from skconn.report import write_report

SIZES = {"small": (36, 12, 100), "large": (400, 150, 220)}  # scans, regions, frames
LINEAR = {"tangent", "svar", "feedback", "tbds", "affinity"}
NETWORKS = [name for name in benchmark.MODEL_NAMES if name not in LINEAR and not name.endswith("-paper")]
AFFINE = nibabel.affines.from_matvec(6 * np.eye(3), [-90, -126, -72])
GRID = (31, 37, 31)


class Inputs:
    """What the calls take, by their parameters' names. Each is made when first needed, outside the timing."""

    def __init__(self, size, folder):
        self.size, self.folder = SIZES[size], folder
        self.cohort = make_cohort(*self.size, kind="bold", common=0.6, n_sites=3, standardize=False, random_state=41)
        networks = [f"network {index % 4}" for index in range(self.size[1])]
        self.regions = pd.DataFrame({"name": self.cohort.region_names, "network": networks})
        self.scans, self.y = inspection.name_regions(self.cohort.scans, self.regions), self.cohort.labels
        self.people = pd.DataFrame(scan.covariates for scan in self.scans).assign(group=self.y)
        self.age = self.people["age"]

    def held_out(self, labels, model, **options):
        return benchmark.run_benchmark(self.scans, labels, model, return_predictions=True, verbose=0, **options)

    atlases = cached_property(lambda self: [{"whole": scan, "half": scan.signals[:, ::2]} for scan in self.scans])
    svar = cached_property(lambda self: skconn.SVARDagConnectivity(random_state=0).fit(self.scans))
    graphs = cached_property(lambda self: self.svar.transform(self.scans))
    dense = cached_property(lambda self: skconn.FunctionalConnectivity(output="matrix").fit_transform(self.scans))
    vectors = cached_property(lambda self: skconn.FunctionalConnectivity(output="vector").fit_transform(self.scans))
    edges = cached_property(lambda self: inspection.compare_groups(self.dense, self.y, n_permutations=100))
    model = cached_property(lambda self: skconn.TaskAwareDagPipeline(random_state=0).fit(self.scans, self.y))
    affinity = cached_property(lambda self: skconn.AffinityConnectivity(random_state=0).fit(self.scans[:20]))
    guess = cached_property(lambda self: DummyClassifier(strategy="stratified").fit(self.scans, self.y))
    scored = cached_property(lambda self: self.held_out(self.y, {"tangent": self.guess, "other": self.guess}))
    curve = cached_property(lambda self: self.held_out(self.y, self.guess, train_shares=[0.5, 1])[0])
    ages = cached_property(lambda self: self.held_out(self.age, DummyRegressor())[1])

    @cached_property
    def files(self):
        (folder := self.folder / "scans").mkdir()
        for scan in self.scans:
            np.savetxt(folder / f"{scan.subject}.1D", scan.signals, "%.5f")
        self.people.assign(participant_id=self.cohort.groups).to_csv(folder / "participants.csv", index=False)
        return folder

    @cached_property
    def saved(self):
        io.save_model(self.model, self.folder / "model.skops")
        return self.folder / "model.skops"

    @cached_property
    def images(self):
        noise = np.random.default_rng(0).standard_normal((*GRID, self.size[2]), np.float32)
        return [nibabel.Nifti1Image(noise, AFFINE)] * (self.size[0] // 10)

    @cached_property
    def atlas(self):
        return nibabel.Nifti1Image(np.random.default_rng(0).integers(self.size[1] + 1, size=GRID, dtype="i2"), AFFINE)


def one_epoch(name):
    model = benchmark.make_model(name, 0)
    return model.set_params(**{key: 1 for key in model.get_params() if key.endswith("epochs")})


def draw(display):
    display.figure_.canvas.draw()
    pyplot.close("all")


def run_command(words, files):
    command = [sys.executable, "-m", "skconn", *words.split(), *([] if words == "--help" else ["--overwrite"])]
    subprocess.run(
        command, cwd=files.parent, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, capture_output=True
    )


KINDS = ["correlation", "partial correlation", "tangent", "robust tangent"]
#: Each estimator, with the inputs of its `fit`.
ESTIMATORS = {
    **{f'FunctionalConnectivity("{kind}")': (skconn.FunctionalConnectivity(kind), "scans", "y") for kind in KINDS},
    "GeometricTangent": (baselines.GeometricTangent(), "scans", "y"),
    "SVARDagConnectivity": (skconn.SVARDagConnectivity(random_state=0), "scans", "y"),
    'SVARDagConnectivity(structure="scan")': (skconn.SVARDagConnectivity(structure="scan"), "scans", "y"),
    "FeedbackConnectivity": (skconn.FeedbackConnectivity(random_state=0), "scans", "y"),
    "AffinityConnectivity": (skconn.AffinityConnectivity(random_state=0), "scans", "y"),
    "PCMCIConnectivity": (baselines.PCMCIConnectivity(), "scans", "y"),
    "ConfoundRemover": (skconn.ConfoundRemover(skconn.FunctionalConnectivity()), "scans", "y"),
    "ComBat": (skconn.ComBat(skconn.FunctionalConnectivity()), "scans", "y"),
    "AtlasUnion": (skconn.AtlasUnion(skconn.FunctionalConnectivity()), "atlases", "y"),
    "CovariateEncoder": (skconn.CovariateEncoder(), "scans", "y"),
    "SignedGCNClassifier": (skconn.SignedGCNClassifier(random_state=0), "graphs", "y"),
    "SignedGCNRegressor": (skconn.SignedGCNRegressor(random_state=0), "graphs", "age"),
    "TaskAwareDagPipeline": (skconn.TaskAwareDagPipeline(random_state=0), "scans", "y"),
    "TaskAwareDagRegressor": (skconn.TaskAwareDagRegressor(confounds=["site"], random_state=0), "scans", "age"),
    "CPMRegressor": (baselines.CPMRegressor(), "vectors", "age"),
    "KernelRidgeRegressor": (baselines.KernelRidgeRegressor(), "vectors", "age"),
    "RidgeRegressor": (baselines.RidgeRegressor(), "vectors", "age"),
    "ResidualPipeline": (benchmark.make_model("cpm", task="regression", confounds=["site"]), "scans", "age"),
    **{name: (one_epoch(name), "scans", "y") for name in NETWORKS},
}
CALLS = {
    "make_cohort": lambda size: make_cohort(*size, kind="bold"),
    "as_arrays": lambda scans: skconn.as_arrays(scans),
    "as_graphs": lambda dense: skconn.as_graphs(np.asarray(dense)),
    "RandomPatches": lambda images: skconn.RandomPatches(patch_size=5).fit_transform(images),
    "decompose": lambda svar, scans: svar.decompose(scans),
    "edge_stability": lambda svar, scans: svar.edge_stability(scans),
    "reconstruct": lambda affinity, scans: affinity.reconstruct(scans[::10]),
    "adapt": lambda model, scans: model.adapt(scans),
    "read_scan": lambda files: io.read_scan(files / "sub-0000.1D"),
    "load_cohort": lambda files: io.load_cohort(files, files / "participants.csv", "group"),
    "exclude_scans": lambda cohort: io.exclude_scans(cohort, ["motion > 0.3", "usable_frames < 50"]),
    "join_runs": lambda scans: [io.join_runs([scan, scan]) for scan in scans],
    "restore_censored_frames": lambda scans, size: [
        io.restore_censored_frames(scan, np.arange(size[2]) + 5) for scan in scans
    ],
    "write_table": lambda edges, folder: io.write_table(edges, folder / "edges.tsv"),
    "save_model": lambda model, folder: io.save_model(model, folder / "copy.skops"),
    "load_model": lambda saved: io.load_model(saved),
    "run_benchmark": lambda scans, y, guess: benchmark.run_benchmark(scans, y, guess, verbose=0),
    "score_models": lambda scans, y, guess: benchmark.summarize(benchmark.score_models(scans, y, guess)),
    "summarize": lambda scored: benchmark.summarize(scored[0]),
    "compare_models": lambda scored: benchmark.compare_models(scored[0], "tangent"),
    "score_sites": lambda scored: benchmark.score_sites(scored[1]),
    "brain_age_gap": lambda ages: benchmark.brain_age_gap(ages),
    "name_regions": lambda scans, regions: inspection.name_regions(scans, regions),
    "read_regions": lambda atlas: inspection.read_regions(atlas),
    "assign_networks": lambda cohort, atlas, regions: inspection.assign_networks(
        cohort.positions, atlas, names=list(regions["name"])
    ),
    "unshaped_graphs": lambda model, scans: inspection.unshaped_graphs(model, scans),
    "compare_groups, directed": lambda graphs, y: inspection.compare_groups(graphs, y),
    "compare_groups": lambda dense, y: inspection.compare_groups(dense, y),
    "compare_groups, fdr": lambda dense, y: inspection.compare_groups(dense, y, correction="fdr"),
    "compare_groups, nbs": lambda dense, y: inspection.compare_groups(dense, y, correction="nbs"),
    "compare_groups, networks": lambda dense, y: inspection.compare_groups(dense, y, level="networks"),
    "associate_edges": lambda dense, age: inspection.associate_edges(dense, age),
    "edge_importance": lambda model, scans, y: inspection.edge_importance(model, scans, y, prefit=True),
    "permutation_test_score": lambda model, scans, y: inspection.permutation_test_score(
        model, scans, y, cv=2, method="linear", n_permutations=1000
    ),
    "permutation_test_score, refit": lambda model, scans, y: inspection.permutation_test_score(
        model, scans, y, cv=2, method="refit", n_permutations=9
    ),
    "qc_fc": lambda dense: inspection.qc_fc(dense),
    "to_networkx": lambda graphs: inspection.to_networkx(graphs),
    "summarize_regions": lambda edges: inspection.summarize_regions(edges),
    "summarize_networks": lambda edges: inspection.summarize_networks(edges),
    "correlate_with_networks": lambda edges: inspection.correlate_with_networks(edges),
    "aal_prior": lambda: priors.aal_prior(),
    "prior_from_networks": lambda regions: priors.prior_from_networks(regions["network"], regions["name"]),
    "prior_from_language_model": lambda regions: priors.prior_from_language_model(
        regions["name"], lambda _: ", ".join(regions["name"][:8])
    ),
    "MatrixDisplay": lambda dense: draw(plotting.MatrixDisplay.from_graphs(dense)),
    "ConnectomeDisplay": lambda edges, cohort: draw(
        plotting.ConnectomeDisplay.from_edges(edges, cohort.positions, alpha=1)
    ),
    "ChannelNetworkDisplay": lambda edges: draw(plotting.ChannelNetworkDisplay.from_edges(edges)),
    "WeightDistributionDisplay": lambda dense: draw(plotting.WeightDistributionDisplay.from_graphs({"r": dense})),
    "MotionDisplay": lambda dense: draw(plotting.MotionDisplay({"r": inspection.qc_fc(dense)}).plot()),
    "ReconstructionDisplay": lambda affinity, scans: draw(
        plotting.ReconstructionDisplay.from_estimator(affinity, scans[0])
    ),
    "HistoryDisplay": lambda affinity: draw(plotting.HistoryDisplay.from_estimator(affinity)),
    "BenchmarkDisplay": lambda scored: draw(plotting.BenchmarkDisplay.from_results(scored[0])),
    "LearningCurveDisplay": lambda curve: draw(plotting.LearningCurveDisplay.from_results(curve)),
    "PredictionDisplay": lambda scored: draw(plotting.PredictionDisplay.from_predictions(scored[1])),
    "write_report": lambda folder, scans, y, scored: write_report(
        folder / "report.html", scans, y, results=scored[0], predictions=scored[1]
    ),
    "skconn --help": lambda files: run_command("--help", files),
    "skconn connect": lambda files: run_command("connect scans --output graphs", files),
    "skconn compare": lambda files: run_command("compare scans --label group --output tests.tsv", files),
    "skconn fit": lambda files: run_command("fit scans --label group --output fitted.skops", files),
    "skconn predict": lambda files: run_command("predict fitted.skops scans", files),
    "skconn benchmark": lambda files: run_command("benchmark scans --label group --models tbds --folds 2", files),
}


def seconds(function, *args):
    def now():
        return time.process_time() + os.times().children_user + os.times().children_system

    start = now()
    function(*args)
    return now() - start


def time_estimator(estimator, X, y, inputs):
    model, X, y = clone(estimator), getattr(inputs, X), getattr(inputs, y)
    apply = getattr(model, "predict", None) or model.transform
    fit = seconds(model.fit if hasattr(model, "predict") else model.fit_transform, X, y)
    return fit, 1000 * min(seconds(apply, X[:1]) for _ in range(3))


def time_call(call, inputs):
    return (seconds(call, *(getattr(inputs, name) for name in inspect.signature(call).parameters)),)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", metavar="TEXT", default=[""], help="time the rows that start so")
    options = parser.parse_args()
    rows = {name: partial(time_estimator, *row) for name, row in ESTIMATORS.items()}
    rows |= {name: partial(time_call, call) for name, call in CALLS.items()}
    with TemporaryDirectory() as folder, threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in ("warm-up", *options.sizes):
            Path(folder, name).mkdir()
        warm_up = Inputs("small", Path(folder, "warm-up"))
        inputs = {size: Inputs(size, Path(folder, size)) for size in options.sizes}
        for name, measure in rows.items():
            if name.startswith(tuple(options.only)):
                if not name.startswith("skconn"):  # A command pays for its imports each time.
                    measure(warm_up)
                times = [measure(one) for size, one in inputs.items() if size == "small" or name not in NETWORKS]
                cells = [
                    " / ".join(f"{float(f'{value:.2g}'):g}" for value in cell) for cell in zip(*times, strict=True)
                ]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
