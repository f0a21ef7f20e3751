"""Time and peak memory of the task-aware pipeline on simulated cohorts of the sizes in the TBDS paper.

Usage: python benchmarks/scale.py {pnc,abcd} [--device cuda]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from skconn import SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort

# Scans, regions, frames, rounds.
COHORTS = {"pnc": (503, 264, 120, 3), "abcd": (7901, 360, 512, 2)}
N_LAGS = 3
N_HELD_OUT = 200


def nilearn_seconds(scans):
    from nilearn.connectome import ConnectivityMeasure

    signals = [np.asarray(scan, dtype=float) for scan in scans]
    with threadpool_limits(1):
        start = time.perf_counter()
        ConnectivityMeasure(kind="tangent").fit_transform(signals)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=COHORTS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--n-jobs", type=int, default=2)
    parser.add_argument("--nilearn", action="store_true", help="also time nilearn's tangent on one thread")
    args = parser.parse_args()
    n_scans, n_regions, n_frames, n_rounds = COHORTS[args.cohort]

    with tempfile.TemporaryDirectory() as folder:
        shape = (n_scans + N_HELD_OUT, n_frames, n_regions)
        signals = np.lib.format.open_memmap(Path(folder) / "signals.npy", "w+", np.float32, shape)
        cohort = make_cohort(
            len(signals), n_regions, n_frames, n_lags=N_LAGS, n_effect_edges=10, out=signals, random_state=0
        )
        signals.flush()
        model = TaskAwareDagPipeline(
            SVARDagConnectivity(N_LAGS), n_rounds=n_rounds, n_jobs=args.n_jobs, device=args.device, random_state=0
        )
        start = time.perf_counter()
        model.fit(signals[:n_scans], cohort.labels[:n_scans])
        seconds = time.perf_counter() - start
        auroc = roc_auc_score(cohort.labels[n_scans:], model.predict_proba(signals[n_scans:])[:, 1])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{args.cohort}: fit in {seconds:.0f} s, peak {peak:.1f} GiB, held-out AUROC {100 * auroc:.1f}")
        if args.nilearn:
            reference = nilearn_seconds(signals[:n_scans])
            print(f"nilearn's tangent: {reference:.0f} s; ours takes {seconds / reference:.2f} times that")


if __name__ == "__main__":
    main()
