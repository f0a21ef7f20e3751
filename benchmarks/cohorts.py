"""The real cohorts and tasks that the benchmarks share. The docs' benchmarks page gives the files' layout."""

from pathlib import Path

import numpy as np

TASKS = [
    ("nyu_cc200", "diagnosis"),
    ("nyu_cc200", "age"),
    ("abide_ho", "diagnosis"),
    ("abide_ho", "sex"),
    ("abide_ho", "age"),
    ("cni_aal", "diagnosis"),
    ("cni_aal", "sex"),
]
DIAGNOSIS_TASKS = [task for task in TASKS if task[1] == "diagnosis"]


def load_cohort(folder: Path, name: str) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """Return a cohort's scans, in their own units, and its other arrays."""
    with np.load(Path(folder) / f"{name}.npz") as file:
        columns = dict(file)
    starts = np.cumsum(columns.pop("lengths"))[:-1]
    scans = np.vsplit(columns.pop("frames").astype(np.float64), starts)
    return [scan * deviations for scan, deviations in zip(scans, columns.pop("scale"), strict=True)], columns


def load_task(folder: Path, name: str, target: str) -> tuple[list[np.ndarray], np.ndarray]:
    """Return scans, and labels that are 1 for patients, for females, or for ages above the median."""
    scans, columns = load_cohort(folder, name)
    values = columns[target]
    positive = values > np.median(values) if target == "age" else ~np.isin(values, ["control", "M"])
    return scans, positive.astype(int)
