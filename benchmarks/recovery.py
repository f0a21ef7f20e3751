"""How well and how fast SVARDagConnectivity recovers known graphs, beside whichever peers are installed.

The peers are flopsearch, lingam and tigramite. None is a dependency: lingam caps scipy, and tigramite is GPL.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cohorts import COHORTS, load_cohort
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skconn import SVARDagConnectivity
from skconn.datasets import make_cohort
from skconn.numerics.svar.gradient import dense_objective
from skconn.numerics.svar.moments import scan_moments

SIZES = [(50, 200, 1), (116, 176, 1), (264, 120, 3), (360, 512, 3)]  # regions, frames, lags
FIRST_CALL = """
import time, numpy, skconn
model, start = skconn.SVARDagConnectivity(output="vector"), time.process_time()
model.fit_transform(numpy.random.default_rng(0).normal(size=(3, 100, 10)))
print(f"{time.process_time() - start:.1f}")
"""


def header(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def timed(function: Callable, *arguments: Any, clock: Callable[[], float] = time.process_time) -> tuple[Any, float]:
    start = clock()
    return function(*arguments), clock() - start


def f1(found: np.ndarray, truth: np.ndarray) -> float:
    found, truth = found != 0, truth != 0
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def separate_scans(n_regions: int, n_frames: int, n_lags: int, n_scans: int) -> tuple[list, list]:
    """Return standardised scans that each have a graph of their own, and those graphs."""
    cohorts = [make_cohort(1, n_regions, n_frames, n_lags=n_lags, n_classes=1, random_state=s) for s in range(n_scans)]
    return [StandardScaler().fit_transform(c.scans[0].signals) for c in cohorts], [c.dags[0] for c in cohorts]


def ours(scans: list, n_lags: int = 1, structure: str = "scan", **parameters: Any) -> np.ndarray:
    model = SVARDagConnectivity(n_lags, structure=structure, output="matrix", **parameters)
    return np.asarray(model.fit_transform(scans))


def flop(scans: list) -> list:
    import flopsearch

    patterns = [flopsearch.flop(scan / scan.std(axis=0), 2.0, restarts=0) for scan in scans]
    return [(pattern == 1) | np.triu(pattern == 2) for pattern in patterns]


def without_lags(scan: np.ndarray, n_lags: int) -> np.ndarray:
    """FLOP has no lags, so it gets the residuals of a lasso autoregression, which is not timed."""
    windows = np.lib.stride_tricks.sliding_window_view(scan, n_lags + 1, axis=0)
    present, past = windows[..., -1], windows[..., :-1].reshape(len(windows), -1)
    return present - Lasso(0.1).fit(past, present).predict(past)


def varlingam(scans: list) -> list:
    from lingam import VARLiNGAM

    return [VARLiNGAM(criterion=None, random_state=0).fit(scan).adjacency_matrices_[0].T for scan in scans]


def pcmci_plus(scans: list) -> list:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    marks = [PCMCI(DataFrame(x), ParCorr()).run_pcmciplus(tau_max=1, pc_alpha=0.01)["graph"][..., 0] for x in scans]
    return [(mark == "-->") | np.triu((mark == "o-o") | (mark == "x-x")) for mark in marks]


def plain_adam(scans: list) -> list:
    """The paper's recipe: 2,000 steps for each scan, then a threshold."""
    graphs = []
    for scan in scans:
        covariance, n_regions = torch.from_numpy(scan_moments(scan, 1).covariance), scan.shape[1]
        weights = torch.zeros(2 * n_regions, n_regions, requires_grad=True)
        mask, optimizer = 1 - torch.eye(*weights.shape), torch.optim.Adam([weights], lr=0.01)
        for _ in range(2000):
            optimizer.zero_grad()
            dense_objective(weights * mask, covariance, torch.tensor(0.15), 10).backward()
            optimizer.step()
        graphs.append(weights.detach().numpy()[:n_regions] ** 2 > 0.01)
    return graphs


def score(learner: Callable, scans: list, truths: list) -> tuple[str, str]:
    graphs, seconds = timed(learner, scans)
    return f"{np.mean(list(map(f1, graphs, truths, strict=True))):.2f}", f"{1000 * seconds / len(scans):,.1f}"


def measure_simulations() -> None:
    header("Regions, frames, lags", "F1", "ms a scan", "FLOP's F1", "FLOP's ms")
    for n_regions, n_frames, n_lags in SIZES:
        scans, truths = separate_scans(n_regions, n_frames, n_lags, 20 if n_regions < 200 else 5)
        peer = ("not installed", "") if n_frames > n_regions else ("fails", "")
        if find_spec("flopsearch") and n_frames > n_regions:
            peer = score(flop, [without_lags(scan, n_lags) for scan in scans], truths)
        row(f"{n_regions}, {n_frames}, {n_lags}", *score(partial(ours, n_lags=n_lags), scans, truths), *peer)


def measure_slow_solvers() -> None:
    header("Solver", "Scans", "F1", "ms a scan")
    scans, truths = separate_scans(*SIZES[0], n_scans=10)
    for name, module, learner, n_scans in [
        ('`solver="gradient"`', "torch", partial(ours, solver="gradient"), 10),
        ("2,000 plain Adam steps", "torch", plain_adam, 2),
        ("VARLiNGAM", "lingam", varlingam, 2),
        ("PCMCI+", "tigramite", pcmci_plus, 2),
    ]:
        if find_spec(module):
            learner([scans[0][:, :4]])  # imports are not timed
            row(name, n_scans, *score(learner, scans[:n_scans], truths[:n_scans]))


def measure_growth() -> None:
    header("Scans, frames, regions", "Cohort structure, s", "Scan structure, s")
    for n_scans, n_frames, n_regions in [(100, 200, 100), (1000, 200, 100), (100, 2000, 100), (100, 200, 1000)]:
        scans = make_cohort(n_scans, n_regions, n_frames, random_state=0).scans
        seconds = [timed(ours, scans, 1, structure)[1] for structure in ("cohort", "scan")]
        row(f"{n_scans}, {n_frames}, {n_regions}", *(f"{value:.2f}" for value in seconds))


def measure_first_call() -> None:
    header("First call, cold cache, s", "Warm cache, s")
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.check_output, env={**os.environ, "NUMBA_CACHE_DIR": cache}, text=True)
        row(*(run([sys.executable, "-c", FIRST_CALL]).strip() for _ in range(2)))


def measure_bold(folder: Path) -> None:
    header("Simulated BOLD", "Cohort structure", "Scan structure", "FLOP")
    simulated = make_cohort(50, 30, 200, kind="bold", n_classes=1, random_state=0)
    cases = {"`make_cohort`, band-passed": ([scan.signals for scan in simulated.scans], {"truth": simulated.dags[0]})}
    for name, (scans, columns) in (
        {name: load_cohort(folder, name) for name in ("netsim2", "netsim4")} | cases
    ).items():
        learners = [partial(ours, structure="cohort"), ours, *([flop] if find_spec("flopsearch") else [])]
        row(name, *(score(learner, scans, [columns["truth"]] * len(scans))[0] for learner in learners))


def measure_real_times(folder: Path) -> None:
    header("Cohort", "Edges a region", "Covariance, ms", "Cohort, ms", "Scan, ms", "Two cores' gain: cohort", "scan")
    for name in COHORTS:
        scans, _ = load_cohort(folder, name)
        floor = timed(lambda cohort: [scan_moments(scan, 1, False).n_frames for scan in cohort], scans)[1]
        (graphs, cohort), (_, scan) = (timed(ours, scans, 1, structure) for structure in ("cohort", "scan"))
        gains = []
        for structure in ("cohort", "scan"):
            one, two = (timed(partial(ours, n_jobs=n), scans, 1, structure, clock=time.perf_counter)[1] for n in (1, 2))
            gains.append(f"{one / two:.2f}")
        density = (graphs != 0).any(axis=0).sum() / graphs.shape[1]
        row(name, f"{density:.1f}", *(f"{1000 * s / len(scans):.1f}" for s in (floor, cohort, scan)), *gains)


if __name__ == "__main__":
    simulated = [measure_simulations, measure_slow_solvers, measure_growth, measure_first_call]
    real = [measure_bold, measure_real_times]
    tables = {measure.__name__.removeprefix("measure_"): measure for measure in simulated + real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for structure in ("cohort", "scan"):  # loading compiled code has a table of its own
            ours(separate_scans(20, 100, 1, 2)[0], structure=structure)
        for measure in map(tables.get, arguments.only):
            if measure in simulated:
                measure()
            elif arguments.folder:
                measure(arguments.folder)
