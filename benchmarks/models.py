"""AUROC, accuracy and time of every named model on the three diagnosis tasks, as a Markdown table.

Usage: python benchmarks/models.py COHORTS [--n-jobs 2] [--store FOLDER]
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from cohorts import COHORTS, five_folds, load_task

from skconn.benchmark import MODEL_NAMES, make_model, run_benchmark
from skconn.data.scans import DeadRegionWarning


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of cohorts")
    parser.add_argument("--models", nargs="+", default=MODEL_NAMES, choices=MODEL_NAMES, metavar="NAME")
    parser.add_argument("--tasks", nargs="+", default=COHORTS, choices=COHORTS)
    parser.add_argument("--slowest", nargs="*", default=["tbds-paper"], help="models to run on nyu_cc200 alone")
    parser.add_argument("--folds", type=int, default=5, choices=range(1, 6), help="how many of the five to run")
    parser.add_argument("--seed", type=int, default=0, help="of the folds and the models")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--store", type=Path, help="a folder that keeps finished folds, so that a run can resume")
    return parser.parse_args()


def run_task(cohort: str, names: list[str], options: argparse.Namespace, cache: Path | str) -> pd.DataFrame:
    models = {name: make_model(name, options.seed, options.device) for name in names}
    if "tbds-paper" in models:  # Its DAGs depend on one scan alone, and take nearly all of its time.
        models["tbds-paper"].set_params(connectivity__memory=cache)
    scans, labels, _ = load_task(options.folder, cohort, "diagnosis")
    results = run_benchmark(
        scans,
        labels,
        models,
        cv=five_folds(labels, options.seed)[: options.folds],
        store=options.store,
        n_jobs=options.n_jobs,
        random_state=options.seed,
    )
    return results.assign(cohort=cohort, seconds=results["fit_time"] + results["predict_time"])


def describe(folds: pd.DataFrame) -> str:
    if folds["error"].notna().any():
        return "failed"
    return f"{100 * folds['auroc'].mean():.1f} / {100 * folds['accuracy'].mean():.1f} / {folds['seconds'].mean():.1f}"


def tabulate(results: pd.DataFrame) -> str:
    """A row a model, best first. Only a model that ended every fold of every task has a mean."""
    table = results.groupby(["model", "cohort"]).apply(describe).unstack(fill_value="not run")
    aurocs = results.pivot(index="model", columns=["cohort", "fold"], values="auroc")
    means = (100 * aurocs.mean(axis=1, skipna=False)).sort_values(ascending=False)
    table = table.loc[means.index, results["cohort"].unique()]
    table["Mean AUROC"] = means.map("{:.1f}".format).replace("nan", "")
    return table.rename(index="`{}`".format).rename_axis("Model").to_markdown(disable_numparse=True)


def main() -> None:
    options = parse_options()
    warnings.simplefilter("ignore", DeadRegionWarning)
    plan = {
        cohort: [name for name in options.models if cohort == "nyu_cc200" or name not in options.slowest]
        for cohort in options.tasks
    }
    with TemporaryDirectory() as temporary:
        cache = options.store or temporary
        results = pd.concat(run_task(cohort, names, options, cache) for cohort, names in plan.items() if names)
    print("Each cell is AUROC (%) / accuracy (%) / seconds to fit and predict, as means over the folds.\n")
    print(tabulate(results))
    print(f"\nAll folds together took {results['seconds'].sum() / 60:.0f} minutes, run one after another.")


if __name__ == "__main__":
    main()
