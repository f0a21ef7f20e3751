"""Time and peak memory of the task-aware pipeline on simulated cohorts of the sizes in the TBDS paper and of a biobank.

Usage: python benchmarks/scale.py {pnc,abcd,biobank} [--device cuda]
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from skconn import SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort

# Scans, regions, frames, lags.
COHORTS = {"pnc": (503, 264, 120, 3), "abcd": (7901, 360, 512, 3), "biobank": (40_000, 100, 490, 1)}
N_HELD_OUT = 200


def nilearn_seconds(scans):
    from nilearn.connectome import ConnectivityMeasure

    signals = [np.asarray(scan, dtype=float) for scan in scans]
    with threadpool_limits(1):
        start = time.perf_counter()
        ConnectivityMeasure(kind="tangent").fit_transform(signals)
    return time.perf_counter() - start


class PeakMemory(threading.Thread):
    """Samples the process's own memory, without the pages of mapped files, in GiB."""

    peak = 0.0

    def run(self):
        while True:
            memory = psutil.Process().memory_info()
            self.peak = max(self.peak, (memory.rss - memory.shared) / 2**30)
            time.sleep(0.05)


def simulate(path, n_scans, n_regions, n_frames, n_lags):
    """Write scans in their own units, with an effect on ten edges, and return them mapped, with their labels."""
    signals = np.lib.format.open_memmap(path, "w+", np.float32, (n_scans, n_frames, n_regions))
    cohort = make_cohort(n_scans, n_regions, n_frames, n_lags=n_lags, n_effect_edges=10, out=signals, random_state=0)
    rng = np.random.default_rng(0)
    amplitudes = rng.uniform(0.5, 2, n_regions)
    for scan in signals:
        scan *= amplitudes * rng.lognormal(0, 0.15, n_regions)
    signals.flush()
    return signals, cohort.labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=COHORTS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--n-jobs", type=int)
    parser.add_argument("--nilearn", action="store_true", help="also time nilearn's tangent on one thread")
    args = parser.parse_args()
    n_scans, n_regions, n_frames, n_lags = COHORTS[args.cohort]

    with tempfile.TemporaryDirectory() as folder:
        signals, labels = simulate(Path(folder) / "signals.npy", n_scans + N_HELD_OUT, n_regions, n_frames, n_lags)
        model = TaskAwareDagPipeline(
            SVARDagConnectivity(n_lags), n_jobs=args.n_jobs, device=args.device, random_state=0
        )
        model.fit(signals[:20, :, :10], labels[:20])  # compilation is not timed
        (memory := PeakMemory(daemon=True)).start()
        start = time.perf_counter()
        model.fit(signals[:n_scans], labels[:n_scans])
        seconds, peak = time.perf_counter() - start, memory.peak
        auroc = roc_auc_score(labels[n_scans:], model.predict_proba(signals[n_scans:])[:, 1])
        print(f"{args.cohort}: fit in {seconds:.0f} s, peak {peak:.1f} GiB, held-out AUROC {100 * auroc:.1f}")
        if args.nilearn:
            reference = nilearn_seconds(signals[:n_scans])
            print(f"nilearn's tangent: {reference:.0f} s; ours takes {seconds / reference:.2f} times that")


if __name__ == "__main__":
    main()
