"""``skconn fit``."""

from argparse import Namespace

from skconn.benchmark import make_model
from skconn.benchmark.cohort import has_atlases
from skconn.benchmark.models import check_name
from skconn.cli.common import check_outputs, configure
from skconn.cli.study import as_label, choose_model, choose_task, read_study, report_on, write_record
from skconn.io import save_model


def run(args: Namespace) -> None:
    """Fit a named model on all scans, and save it."""
    check_outputs(args)
    check_name(args.model)
    cohort = read_study(args, args.label, args.confounds)
    task = choose_task(args, cohort)
    args.model = choose_model(args.model, task, cohort)
    uses = {"confounds": args.confounds, "covariates": args.covariates, "atlases": has_atlases(cohort.scans)}
    model = make_model(args.model, args.seed, args.device, task=task, combat=args.combat, **uses)
    configure(model, n_jobs=args.n_jobs, verbose=args.verbose).fit(cohort.scans, cohort.labels.squeeze())
    save_model(configure(model, n_jobs=None, verbose=0), args.output, args.overwrite)
    write_record(args, cohort, args.output)
    print(f"Fitted {args.model} for {task} on {len(cohort.scans)} scans, and saved it as {args.output}.")
    report_on(args, cohort, model=model, positive=as_label(args.positive, cohort.labels))
