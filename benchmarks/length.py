"""False edges and AUROC for random labels, where one group's scans have lost frames or a region."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from skconn import AffinityConnectivity, SVARDagConnectivity
from skconn.benchmark import make_model
from skconn.inspection import compare_groups


def _censored(signals: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, np.nan, signals)


def _in_blocks(signals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mask = np.zeros((len(signals), 1), bool)
    while mask.mean() < 0.25:
        start = rng.integers(len(signals))
        mask[start : start + rng.integers(4, 10)] = True
    return _censored(signals, mask)


CHANGES = {
    "none": lambda signals, rng: signals,
    "cut": lambda signals, rng: signals[: len(signals) * 3 // 4],
    "single": lambda signals, rng: _censored(signals, rng.random((len(signals), 1)) < 0.25),
    "blocks": _in_blocks,
    "dead": lambda signals, rng: _censored(signals, np.arange(signals.shape[1]) == 7),
    "many dead": lambda signals, rng: _censored(signals, np.arange(signals.shape[1]) >= 0.8 * signals.shape[1]),
}
TRANSFORMERS = {
    "svar": SVARDagConnectivity(),
    "scan": SVARDagConnectivity(structure="scan", output="matrix"),
    "affinity": AffinityConnectivity(output="matrix", random_state=0),
}


def draw(scans: list[np.ndarray], change: str, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    rng = np.random.default_rng(seed)
    y = rng.permutation(len(scans)) % 2
    return [CHANGES[change](scan, rng) if label else scan for scan, label in zip(scans, y, strict=True)], y


def auroc(model: str, scans: list[np.ndarray], change: str, seed: int) -> float:
    """Train on two thirds, and test on the rest."""
    warnings.simplefilter("ignore")
    X, y = draw(scans, change, seed)
    train, test = next(StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y))
    estimator = make_model(model.removesuffix(", scan"), random_state=0)
    if model.endswith("scan"):
        estimator.set_params(connectivity__structure="scan")
    estimator.fit([X[i] for i in train], y[train])
    return roc_auc_score(y[test], estimator.predict_proba([X[i] for i in test])[:, 1])


def false_edges(name: str, scans: list[np.ndarray], change: str, n_draws: int) -> str:
    """Return the share of draws with any false edge, and the mean number. Draws share each scan's two graphs."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    transformer = TRANSFORMERS[name].fit(draw(scans, change, 0)[0])
    graphs, counts = transformer.transform(scans + [CHANGES[change](scan, rng) for scan in scans]), []
    channels = range(len(graphs.channels))
    for seed in range(n_draws):
        y = rng.permutation(len(scans)) % 2
        try:
            chosen = graphs[np.arange(len(y)) + len(y) * y]
            edges = compare_groups(chosen, y, channels=channels, n_permutations=99, random_state=seed)
        except ValueError:
            return "refused"
        counts.append(np.count_nonzero(edges["p_corrected"] <= 0.05))
    return f"{np.mean(np.array(counts) > 0):.0%} / {np.mean(counts):.2f}"


if __name__ == "__main__":
    from cohorts import load_cohort

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cohort")
    parser.add_argument("--draws", type=int, default=8, help="for AUROC; edge tests get five times as many")
    parser.add_argument("--models", nargs="*", default=["svar", "tbds", "affinity", "tbds, scan"])
    parser.add_argument("--graphs", nargs="*", default=list(TRANSFORMERS))
    args = parser.parse_args()
    cohort = [scan for scan in load_cohort(args.folder, args.cohort)[0] if scan.std(axis=0).all()]
    print("| One group |", *(f"Edges, {name} |" for name in args.graphs), *(f"AUROC, {m} |" for m in args.models))
    print("|---" * (1 + len(args.graphs) + len(args.models)) + "|")
    for change in CHANGES:
        edges = Parallel(-1)(delayed(false_edges)(name, cohort, change, 5 * args.draws) for name in args.graphs)
        scores = [
            Parallel(-1)(delayed(auroc)(m, cohort, change, seed) for seed in range(args.draws)) for m in args.models
        ]
        print(
            f"| {change} |", *(f"{cell} |" for cell in edges), *(f"{np.mean(row):.2f} |" for row in scores), flush=True
        )
