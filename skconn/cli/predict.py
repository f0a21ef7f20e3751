"""``skconn predict``."""

from argparse import Namespace

import pandas as pd
from sklearn.base import is_classifier

from skconn.cli.common import check_outputs, configure, read_cohort
from skconn.io import load_model
from skconn.io.writing import TABLE_SUFFIXES, write_table


def run(args: Namespace) -> None:
    """Print or write each scan's predicted class and probabilities."""
    check_outputs(args, TABLE_SUFFIXES)
    model = configure(load_model(args.model, device=args.device), n_jobs=args.n_jobs, verbose=args.verbose)
    if not is_classifier(model):
        raise ValueError(f"{args.model} holds a {type(model).__name__}, which does not classify. Use skconn fit.")
    cohort = read_cohort(args)
    table = pd.DataFrame({"subject": cohort.groups, "file": map(str, cohort.paths)})
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(cohort.scans)
        table["prediction"] = model.classes_[probabilities.argmax(axis=1)]
        table[[f"probability_{label}" for label in model.classes_]] = probabilities
    else:
        table["prediction"] = model.predict(cohort.scans)
    if args.output:
        write_table(table, args.output, args.overwrite)
    else:
        print(table.to_string(index=False, float_format="{:.3f}".format))
