"""Time reading 1,000 text files beside np.loadtxt, and skconn connect on them.

Usage: python benchmarks/reading.py COHORTS
"""

import shutil
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat, timeit

import cohorts
import numpy as np

from skconn import FunctionalConnectivity, SVARDagConnectivity, cli
from skconn.io import load_cohort

N_FILES = 1000
N_DISTINCT = 20
# A cohort, how many of its regions, and how they are written.
CASES = [
    ("abide_ho", 111, "%.6f", "\t"),
    ("nyu_cc200", 200, "%.6f", "\t"),
    ("cni_aal", 116, "%.18e", " "),
    ("cni_aal", 39, "%.6f", "\t"),
]


def write_cohort(folder: Path, scans: list[np.ndarray], number_format: str, delimiter: str) -> list[Path]:
    paths = [folder / f"sub-{index:04}.1D" for index in range(N_FILES)]
    header = delimiter.join(f"#{region + 1}" for region in range(scans[0].shape[1]))
    for index, path in enumerate(paths):
        if index < len(scans):
            np.savetxt(path, scans[index], fmt=number_format, delimiter=delimiter, header=header, comments="")
        else:
            shutil.copy(paths[index % len(scans)], path)
    (folder / "participants.csv").write_text("id,group\n" + "".join(f"{i},{i % 2}\n" for i in range(N_FILES)))
    return paths


def time_readers(folder: Path, paths: list[Path]) -> list[float]:
    readers = [
        lambda: [np.loadtxt(path) for path in paths],
        lambda: load_cohort(folder, folder / "participants.csv", "group").scans,
    ]
    np.testing.assert_array_equal(load_cohort(paths[:2]).scans[1], np.loadtxt(paths[1]))
    return [min(repeat(reader, timer=time.process_time, repeat=2, number=1)) for reader in readers]


def time_connect(folder: Path, method: str) -> list[float]:
    transformer = SVARDagConnectivity() if method == "svar" else FunctionalConnectivity(method)
    transformer.set_params(output="matrix").fit_transform(load_cohort(folder / "sub-000*").scans)
    with TemporaryDirectory() as output, redirect_stdout(None):
        calls = [
            lambda: transformer.fit_transform(load_cohort(folder).scans),
            lambda: cli.main(["connect", str(folder), "--method", method, "--output", output, "--quiet"]),
        ]
        return [timeit(call, timer=time.process_time, number=1) for call in calls]


def print_row(title: str, seconds: list[float]) -> None:
    print(f"| {title} | {seconds[0]:.2f} s | {seconds[1]:.2f} s | {seconds[1] / seconds[0]:.2f} |", flush=True)


def main(cohort_folder: Path) -> None:
    for name, n_regions, number_format, delimiter in CASES:
        scans = [scan[:, :n_regions] for scan in cohorts.load_cohort(cohort_folder, name)[0][:N_DISTINCT]]
        with TemporaryDirectory() as temporary:
            paths = write_cohort(folder := Path(temporary), scans, number_format, delimiter)
            shape = f"{np.mean(list(map(len, scans))):.0f} x {n_regions}"
            print_row(f"{shape}, `{number_format}`", time_readers(folder, paths))
            for method in ["svar", "correlation"] if n_regions == 200 else []:
                print_row(f"`{method}`", time_connect(folder, method))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
