"""Time reading 1,000 text files with skconn and with np.loadtxt. Usage: python benchmarks/reading.py COHORTS"""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cohorts
import numpy as np

from skconn.io import load_cohort, read_scan

N_FILES = 1000
N_DISTINCT = 20
# A cohort, how many of its regions, and how they are written.
CASES = [
    ("abide_ho", 111, "%.6f", "\t"),
    ("nyu_cc200", 200, "%.6f", "\t"),
    ("cni_aal", 116, "%.18e", " "),
    ("cni_aal", 39, "%.6f", "\t"),
    ("cni_aal", 10, "%.6f", "\t"),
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
        lambda: [read_scan(path) for path in paths],
        lambda: load_cohort(folder, folder / "participants.csv", "group").scans,
    ]
    seconds, samples = [], []
    for reader in readers:
        start = time.process_time()
        samples.append(reader()[N_DISTINCT - 1])
        seconds.append(time.process_time() - start)
        np.testing.assert_allclose(samples[-1], samples[0], rtol=1e-12)
    return seconds


def main(cohort_folder: Path) -> None:
    print("| Frames x regions | Format | `np.loadtxt` | `read_scan` | `load_cohort` | Speed-up of `load_cohort` |")
    print("|---|---|---|---|---|---|")
    for name, n_regions, number_format, delimiter in CASES:
        scans = [scan[:, :n_regions] for scan in cohorts.load_cohort(cohort_folder, name)[0][:N_DISTINCT]]
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            seconds = time_readers(folder, write_cohort(folder, scans, number_format, delimiter))
        times = " | ".join(f"{value:.2f} s" for value in seconds)
        shape = f"{np.mean(list(map(len, scans))):.0f} x {n_regions}"
        print(f"| {shape} | `{number_format}` | {times} | {seconds[0] / seconds[2]:.1f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
