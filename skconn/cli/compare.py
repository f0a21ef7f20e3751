"""``skconn compare``."""

from argparse import Namespace
from functools import partial

import pandas as pd

from skconn.benchmark.cohort import by_atlas
from skconn.cli.common import check_outputs
from skconn.cli.connect import make_transformer
from skconn.cli.study import as_label, choose_task, read_study, write_outputs
from skconn.data.graphs import Graphs
from skconn.inspection import associate_edges, compare_groups
from skconn.io.writing import TABLE_SUFFIXES

_N_PRINTED = 20
_PRINTED = ["atlas", "source", "target", "region", "direction", "undecided", "contrast", "effect_size", "p_corrected"]


def run(args: Namespace) -> None:
    """Test edges, regions or pairs of networks against groups or numbers; print the first rows, and write all."""
    check_outputs(args, TABLE_SUFFIXES)
    transformer = make_transformer(args)
    cohort = read_study(args, args.label)
    if choose_task(args, cohort) == "regression":
        tests = [partial(associate_edges, y=y) for _, y in cohort.labels.items()]
    else:
        tests = [partial(compare_groups, y=cohort.labels, positive=as_label(args.positive, cohort.labels))]
    options = {"level": args.level, "correction": args.correction, "n_permutations": args.permutations}
    tables = []
    for atlas, X in by_atlas(cohort.scans).items():
        graphs = X if isinstance(X, Graphs) else transformer.fit_transform(X)
        for test in tests:
            # Given scans, a test adjusts for all that they carry.
            table = test(graphs, scans=X, random_state=args.seed, verbose=args.verbose, **options)
            tables.append(table.assign(atlas=atlas) if atlas else table)
    table = pd.concat(tables, ignore_index=True).sort_values("p_corrected", kind="stable")
    print(f"Of {len(table):,} tests, {(table['p_corrected'] <= 0.05).sum()} have a corrected p of at most 0.05.\n")
    print(table.filter(_PRINTED).head(_N_PRINTED).to_string(index=False, float_format="{:.4f}".format))
    write_outputs(args, cohort, {args.output: table})
