"""Seconds to fit and predict on one CPU core and on a device, with the held-out AUROC of each.

Usage: python benchmarks/devices.py [--device cuda] [--scans 1000] [models]
"""

import argparse
import time

import numpy as np
from sklearn.metrics import roc_auc_score

from skconn.benchmark import make_model
from skconn.datasets import make_cohort

N_HELD_OUT = 200


def run(name, device, scans, labels, n_train):
    model = make_model(name, random_state=0, device=device)
    start = time.perf_counter()
    scores = model.fit(scans[:n_train], labels[:n_train]).predict_proba(scans[n_train:])[:, 1]
    return time.perf_counter() - start, 100 * roc_auc_score(labels[n_train:], scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["tbds", "affinity", "tbds-paper"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scans", type=int, default=1000)
    parser.add_argument("--regions", type=int, default=200)
    parser.add_argument("--frames", type=int, default=300)
    args = parser.parse_args()
    cohort = make_cohort(args.scans + N_HELD_OUT, args.regions, args.frames, n_effect_edges=10, random_state=0)
    scans = [scan.signals * np.random.default_rng(0).uniform(0.5, 2, args.regions) for scan in cohort.scans]
    scans = [scan * np.random.default_rng(seed).lognormal(0, 0.15, args.regions) for seed, scan in enumerate(scans)]
    for name in args.models:
        cells = []
        for device in ("cpu", args.device):
            run(name, device, [scan[:100, :44] for scan in scans[:40]], cohort.labels[:40], 20)  # loads the kernels
            cells.append("{:.1f} s | {:.1f}".format(*run(name, device, scans, cohort.labels, args.scans)))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
