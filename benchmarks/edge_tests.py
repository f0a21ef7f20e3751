"""Time the statistics, and count their false alarms and their power on real graphs."""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import load_cohort
from scipy.sparse.csgraph import breadth_first_order
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skconn import ComBat, ConfoundRemover, FunctionalConnectivity, Scan, SignedGCNClassifier, SVARDagConnectivity
from skconn.datasets import make_cohort
from skconn.inspection import (
    associate_edges,
    compare_groups,
    name_regions,
    permutation_test_score,
    qc_fc,
    to_networkx,
)

N_COHORTS = 300
TESTS = {
    "Edges": {},
    "Network-based statistic": {"correction": "nbs"},
    "Pairs of networks": {"level": "networks"},
    "Regions' strengths": {"level": "regions"},
}


def show(rows: dict) -> None:
    table = pd.DataFrame(rows).T
    print("\n| |", " | ".join(map(str, table.columns)), "|\n|" + "---|" * (table.shape[1] + 1))
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(row), "|", flush=True)


def seconds(call: Callable, *args: object, **options: object) -> float:
    start = time.process_time()
    call(*args, **options)
    return time.process_time() - start


def alarm_rate(test: Callable, n_cohorts: int = N_COHORTS) -> str:
    """`test` takes a generator and the options of one draw."""
    tables = (test(np.random.default_rng(seed), n_permutations=99, random_state=seed) for seed in range(n_cohorts))
    return f"{np.mean([table['p_corrected'].min() <= 0.05 for table in tables]):.1%}"


def real_scans(folder: Path, name: str) -> tuple[list[Scan], dict]:
    """Eight runs of neighbouring columns stand in for networks."""
    signals, columns = load_cohort(folder, name)
    networks = np.arange(signals[0].shape[1]) * 8 // signals[0].shape[1]
    known = {key: columns[key] for key in ("site", "motion") if key in columns}
    covariates = [{key: values[index] for key, values in known.items()} for index in range(len(signals))]
    return [Scan(x, networks=networks, covariates=row) for x, row in zip(signals, covariates, strict=True)], columns


def times(_: Path) -> None:
    rows: dict = {}
    for n_scans in (100, 2000):
        cohort = make_cohort(n_scans, 100, 120, n_sites=4, random_state=0)
        table = pd.DataFrame({"name": cohort.region_names, "network": np.arange(100) % 7})
        scans, y = name_regions(cohort.scans, table), cohort.labels
        pearson = FunctionalConnectivity(output="matrix")
        spent = {"`name_regions`": seconds(name_regions, cohort.scans, table)}
        for name, step in {"SVAR": SVARDagConnectivity(output="matrix"), "Pearson": pearson}.items():
            graphs = step.fit_transform(scans)
            spent = {test: seconds(compare_groups, graphs, y, **options) for test, options in TESTS.items()} | {
                "`associate_edges`": seconds(associate_edges, graphs, [scan.covariates["age"] for scan in scans]),
                "`qc_fc`": seconds(qc_fc, graphs),
                "`to_networkx`": sum(seconds(to_networkx, graphs[k : k + 100]) for k in range(0, n_scans, 100)),
                "`name_regions`": spent["`name_regions`"],
                "The transformer": seconds(step.fit_transform, scans),
                "The transformer in `ComBat`": seconds(ComBat(step).fit_transform, scans),
            }
            for call, value in spent.items():
                rows.setdefault(call, {})[f"{name}, {n_scans:,} scans"] = f"{value:.2f}"
    show(rows)


def false_alarms(folder: Path) -> None:
    scans, columns = real_scans(folder, "abide_ho")
    graphs = SVARDagConnectivity(output="matrix", random_state=0).fit_transform(scans)
    sites, n_scans = np.unique(columns["site"], return_inverse=True)[1], len(scans)
    draws = {
        "Random labels": (compare_groups, lambda rng: rng.random(n_scans) < 0.5),
        "One in eight is a patient, by site": (
            compare_groups,
            lambda rng: rng.random(n_scans) < rng.uniform(0, 0.25, 99)[sites],
        ),
        "A skewed score follows site and motion": (
            associate_edges,
            lambda rng: rng.exponential(size=n_scans) + rng.normal(size=99)[sites] + 5 * columns["motion"],
        ),
    }
    show(
        {
            name: {
                column: alarm_rate(lambda rng, t=test, d=draw, o=options, **quick: t(graphs, d(rng), **o, **quick))
                for column, options in TESTS.items()
            }
            for name, (test, draw) in draws.items()
        }
    )


def acquisition(folder: Path) -> None:
    """Each scan's graph is made once as it is and once changed, and random labels choose between the two."""
    scans, rng = real_scans(folder, "cni_aal")[0], np.random.default_rng(0)
    dead = np.isin(np.arange(scans[0].shape[1]), rng.choice(scans[0].shape[1], 4, replace=False))
    changes = {
        "Four regions dead in one group": (1, lambda x: np.where(dead, np.nan, x)),
        "Four regions dead in half of one group": (0.5, lambda x: np.where(dead, np.nan, x)),
        "One group cut by up to a half": (1, lambda x: x[: int(len(x) * rng.uniform(0.5, 1))]),
        "One group censored by up to a half": (
            1,
            lambda x: np.where(rng.random((len(x), 1)) < rng.random() / 2, np.nan, x),
        ),
    }
    steps = {
        "SVAR": SVARDagConnectivity(output="matrix", random_state=0),
        'SVAR, `structure="scan"`': SVARDagConnectivity(output="matrix", structure="scan", random_state=0),
        "Pearson": FunctionalConnectivity(output="matrix"),
        "Partial correlation": FunctionalConnectivity("partial correlation", output="matrix"),
        "Tangent": FunctionalConnectivity("tangent", output="matrix"),
    }
    rows: dict = {}
    for name, (share, change) in changes.items():
        both = scans + [replace(scan, signals=change(scan.signals)) for scan in scans]
        for column, step in steps.items():
            graphs = step.fit_transform(both)

            def test(rng: np.random.Generator, graphs=graphs, share=share, **quick: int) -> pd.DataFrame:
                y = rng.random(len(scans)) < 0.5
                is_changed = y & (rng.random(len(y)) < share)
                return compare_groups(graphs[np.arange(len(y)) + len(y) * is_changed], y, **quick)

            try:
                rows.setdefault(name, {})[column] = alarm_rate(test, 60)
            except ValueError:
                rows[name][column] = "refused"
    show(rows)


def unequal_spread(_: Path) -> None:
    rows = {}
    for n_patients, n_controls, spread in [(50, 50, 1.5), (40, 160, 1.5), (20, 80, 1.5), (8, 24, 1.5), (8, 24, 0.6)]:
        y = np.repeat([1, 0], [n_patients, n_controls])
        scale = np.where(y, spread, 1)[:, np.newaxis, np.newaxis]
        rate = alarm_rate(
            lambda rng, y=y, s=scale, **o: compare_groups(s * rng.normal(size=(len(y), 20, 20)), y, **o), 400
        )
        rows[f"{n_patients} patients of spread {spread}, {n_controls} controls"] = {"Cohorts with a false alarm": rate}
    show(rows)


def power(folder: Path) -> None:
    """Raise the edges among eight regions, by 0.4 standard deviations, in a random half of the subjects."""
    scans, rows = real_scans(folder, "cni_aal")[0], {}
    tangent = partial(FunctionalConnectivity, "robust tangent")
    for name, step in {
        "SVAR": SVARDagConnectivity,
        "Robust tangent": tangent,
        "Pearson": FunctionalConnectivity,
    }.items():
        graphs = np.array(step(output="matrix").fit_transform(scans))
        deviations, found = graphs.std(axis=0), {"max": [], "nbs": []}
        for seed in range(50):
            rng = np.random.default_rng(seed)
            order = rng.permutation(len(deviations))
            regions = order[breadth_first_order(deviations[np.ix_(order, order)] > 0, 0, directed=False)[0][:8]]
            planted = np.zeros(deviations.shape, bool)
            planted[tuple(np.transpose(list(combinations(regions, 2))))] = True
            planted = (planted | planted.T) & (deviations > 0)
            y = rng.permutation(len(graphs)) % 2
            changed = graphs + 0.4 * y[:, np.newaxis, np.newaxis] * deviations * planted
            for correction, shares in found.items():
                table = compare_groups(changed, y, correction=correction, n_permutations=99, random_state=seed)
                shares.append(np.mean(table["p_corrected"][planted[table["source"], table["target"]]] <= 0.05))
        rows[name] = {f"Edges found, `{key}`": f"{np.mean(shares):.0%}" for key, shares in found.items()}
        rows[name] |= {f"Any found, `{key}`": f"{np.mean(np.array(shares) > 0):.0%}" for key, shares in found.items()}
    show(rows)


def sites(folder: Path) -> None:
    scans, columns = real_scans(folder, "abide_ho")
    pearson, folds = FunctionalConnectivity(output="vector"), StratifiedKFold(5, shuffle=True, random_state=0)
    steps = {"AUROC": pearson, "`ConfoundRemover`": ConfoundRemover(pearson, "site"), "`ComBat`": ComBat(pearson)}

    def score(step: object, y: np.ndarray) -> str:
        model = make_pipeline(step, RidgeClassifier(100))
        return f"{cross_val_score(model, scans, y, cv=folds, scoring='roc_auc').mean():.3f}"

    labels = {"Site is NYU": columns["site"] == "NYU", "Diagnosis": columns["diagnosis"]}
    show({name: {column: score(step, y) for column, step in steps.items()} for name, y in labels.items()})


def scores(folder: Path) -> None:
    rows = {}
    real, columns = real_scans(folder, "cni_aal")
    cohorts = {"`cni_aal`": (real, columns["diagnosis"])}
    for n_scans in (100, 2000):
        cohort = make_cohort(n_scans, 100, 120, random_state=0)
        cohorts[f"{n_scans:,} simulated scans"] = cohort.scans, cohort.labels
    model = make_pipeline(SVARDagConnectivity(random_state=0), SignedGCNClassifier(network=False, random_state=0))
    model.fit(real[:40], np.arange(40) % 2)  # compiles the kernels
    for name, (scans, y) in cohorts.items():
        once = seconds(cross_val_score, model, scans, y, scoring="roc_auc")
        test = seconds(permutation_test_score, model, scans, y, n_permutations=1000, random_state=0)
        rows[name] = {
            "One cross-validation": f"{once:.1f}",
            "1,000 shuffles": f"{test:.1f}",
            "Ratio": f"{test / once:.1f}",
        }
    show(rows)


if __name__ == "__main__":
    tables = {
        table.__name__: table for table in (false_alarms, acquisition, unequal_spread, power, sites, scores, times)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the real cohorts")
    parser.add_argument("tables", nargs="*", metavar="table", help=f"some of {', '.join(tables)} (default: all)")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in args.tables or tables:
        tables[name](args.folder)
