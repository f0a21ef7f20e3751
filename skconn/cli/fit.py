"""``skconn fit``."""

from argparse import Namespace

from skconn.benchmark import make_model
from skconn.cli.common import check_outputs, configure, read_cohort
from skconn.io import save_model


def run(args: Namespace) -> None:
    """Fit a named model on all scans, and save it."""
    check_outputs(args)
    if args.report:
        from skconn.report import write_report
    model = make_model(args.model, random_state=args.seed, device=args.device)
    cohort = read_cohort(args, args.label)
    configure(model, n_jobs=args.n_jobs, verbose=args.verbose).fit(cohort.scans, cohort.labels)
    save_model(configure(model, n_jobs=None, verbose=0), args.output, args.overwrite)
    print(f"Fitted {args.model} on {len(cohort.scans)} scans, and saved it as {args.output}.")
    if args.report:
        write_report(
            args.report, cohort.scans, cohort.labels, model=model, overwrite=args.overwrite, verbose=args.verbose
        )
