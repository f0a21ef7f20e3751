"""The subcommands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import skconn
from skconn.cli.options_file import read_options

_SOURCE_HELP = "a folder, a BIDS-derivatives tree, files or a quoted glob of region time series"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def _number(kind: type, wanted: str, is_valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not is_valid(value := kind(text)):
            raise ArgumentTypeError(f"must be {wanted}; got {text}")
        return value

    return number


def _at_least(least: int) -> Callable[[str], int]:
    return _number(int, f"at least {least}", lambda value: value >= least)


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """Parse the command line. What it leaves open comes from the file of ``--config``, and then from the defaults."""
    early = _Parser(prog="skconn", add_help=False, allow_abbrev=False)
    early.add_argument("command", nargs="?")
    early.add_argument("--config", type=Path)
    first, saved = early.parse_known_args(argv)[0], {}
    parser, commands = _make_parsers()
    if first.config and first.command in commands:
        saved = read_options(first.config, commands[first.command])
    for action in saved:
        action.required, action.default = False, None
    args = parser.parse_args(argv)
    if args.config != first.config:
        parser.error("write --config in full")
    for action, value in saved.items():
        if getattr(args, action.dest) in (None, []):
            setattr(args, action.dest, value)
    args.parser = commands[args.command]
    return args


def _make_parsers() -> tuple[ArgumentParser, dict[str, Any]]:
    parser = _Parser(prog="skconn", description="Turn fMRI time series into brain graphs, and predict from them.")
    parser.add_argument("--version", action="version", version=f"skconn {skconn.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, summary, add_options in [
        ("benchmark", "cross-validate models on the same folds", _benchmark),
        ("compare", "test edges, regions or networks against groups or a number", _compare),
        ("connect", "write each scan's graph, and a table of all edges", _connect),
        ("fit", "fit a model on all scans and save it", _fit),
        ("predict", "predict with a saved model, and score it", _predict),
    ]:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_options(command)
        _selection(command)
        _common(command, seeded=name != "predict")
    return parser, commands.choices


def _benchmark(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="*", help=f"{_SOURCE_HELP} (default: a simulated cohort)")
    _cohort(parser)
    _target(parser, required=False)
    add(
        "--models",
        nargs="+",
        default=["tangent", "tbds"],
        metavar="NAME",
        help="such as tangent, svar, tbds, affinity, bnt or cpm; the first is the reference (default: tangent tbds)",
    )
    _confounds(parser)
    folds = parser.add_mutually_exclusive_group()
    folds.add_argument("--folds", type=_at_least(2), metavar="N", help="stratified, by subject (default: 5)")
    folds.add_argument("--leave-out", metavar="COLUMN", help="test on each site of this column in turn")
    add("--repeats", type=_at_least(1), default=1, metavar="N", help="how often the folds are drawn (default: 1)")
    share = _number(float, "above 0 and at most 1", lambda value: 0 < value <= 1)
    add("--train-shares", nargs="+", type=share, default=[1.0], metavar="SHARE", help="a learning curve: 0.03 0.3 1")
    _unit(parser)
    add("--permutations", type=_at_least(1), metavar="N", help="also test each score against chance")
    add("--store", type=Path, metavar="FOLDER", help="keep finished folds here, and resume from them")
    add("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster")
    add("-o", "--output", type=Path, metavar="TABLE", help="write a row a model and fold, as .tsv, .csv or .xlsx")
    add("--predictions", type=Path, metavar="TABLE", help="write each scan's held-out prediction")
    _report(parser)


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _scans(parser)
    _target(parser, required=True)
    _method(parser)
    add("--level", choices=["edges", "networks", "regions"], default="edges", help="what to test (default: edges)")
    corrections = "by the maximum statistic (default), the false discovery rate or the network-based statistic"
    add("--correction", choices=["max", "fdr", "nbs"], default="max", help=corrections)
    add("--permutations", type=_at_least(1), default=5000, metavar="N", help="(default: 5000)")
    add("-o", "--output", type=Path, metavar="TABLE", help="write a row a test, as .tsv, .csv or .xlsx")


def _connect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _scans(parser)
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where to write")
    _method(parser)


def _method(parser: ArgumentParser) -> None:
    add = parser.add_argument
    methods = ["svar", "feedback", "affinity", "correlation", "partial-correlation", "tangent", "robust-tangent"]
    add("--method", choices=methods, default="svar", help="(default: svar, a DAG; feedback allows loops)")
    add("--n-lags", type=_at_least(0), metavar="N", help="the longest lag of svar or feedback")
    add("--structure", choices=["cohort", "scan"], help="svar's DAG: one for the cohort (default), or one a scan")


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _scans(parser)
    _target(parser, required=True)
    _confounds(parser)
    add("--model", default="tbds", metavar="NAME", help="such as tangent, svar, tbds or affinity (default: tbds)")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the model's file, such as model.skops")
    _report(parser)


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a file from skconn fit or skconn.io.save_model")
    _scans(parser)
    add("-o", "--output", type=Path, metavar="TABLE", help="write a .tsv, .csv or .xlsx file, instead of printing")
    coverage = _number(float, "between 0 and 1", lambda value: 0 < value < 1)
    add("--coverage", type=coverage, default=0.9, metavar="SHARE", help="of the intervals for numbers (default: 0.9)")
    add("--adapt", action="store_true", help="first shift each site's mean score to that of training")
    _target(parser, required=False, has_task=False)
    add("--versus", nargs="+", type=Path, default=[], metavar="MODEL", help="compare with these saved models")
    _unit(parser)
    _report(parser)


def _scans(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", help=_SOURCE_HELP)
    _cohort(parser)


def _target(parser: ArgumentParser, *, required: bool, has_task: bool = True) -> None:
    add = parser.add_argument
    column = "the column of classes or numbers; repeat it for several numbers"
    add("--label", action="append", default=[], required=required, metavar="COLUMN", help=column)
    add("--positive", metavar="CLASS", help="the class that is set against the rest (default: not the controls)")
    if has_task:
        add("--task", choices=["classification", "regression"], help="(default: regression for a number such as age)")


def _confounds(parser: ArgumentParser) -> None:
    parser.add_argument("--confounds", nargs="+", default=[], metavar="COLUMN", help="models remove their effects")
    parser.add_argument("--combat", action="store_true", help="models harmonise the sites' graphs by ComBat")


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a self-contained report")


def _unit(parser: ArgumentParser) -> None:
    parser.add_argument("--unit", choices=["scan", "subject"], default="scan", help="what scores count (default: scan)")


def _selection(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("choosing scans and naming regions").add_argument
    rules = "such as 'mean_fd > 0.2', 'usable_frames < 100' or 'site != NYU,UCLA'"
    add("--exclude", nargs="+", action="extend", default=[], metavar="RULE", help=rules)
    regions = "a table of names, positions and networks, or a labelled image; one for each atlas"
    add("--regions", nargs="+", type=Path, default=[], metavar="FILE", help=regions)


def _cohort(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the cohort").add_argument
    add(
        "--participants",
        type=Path,
        metavar="TABLE",
        help=".tsv, .csv or .xlsx (default, where a column is needed: the one named participants in the folder)",
    )
    add("--id-column", metavar="COLUMN", help="the column of ids (default: one named like participant_id)")
    add(
        "--covariates",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="such as age: tests adjust for them, and fit predicts from them",
    )
    add("--atlas", nargs="+", metavar="NAME", help="which of the files' atlases to read; several are combined")
    add("--pipeline", nargs="+", metavar="NAME", help="which way of preprocessing to read, such as 36Parameter")
    add("--order", type=Path, metavar="FILE", help="for FSL, CONN and stacks: the inputs or their ids, a line each")
    add("--table-order", action="store_true", help="for those: the table's rows are in the inputs' order")
    add("--matrices", action="store_true", help="read connectivity matrices even if there are time series too")
    add("--max-fd", type=float, metavar="MM", help="censor frames with a larger framewise displacement")
    add("--fmriprep", type=Path, metavar="FOLDER", help="where the confounds files are (default: beside the scans)")
    add("--transpose", action="store_true", help="the files have a row a region and a column a frame")
    add("--no-orientation-check", action="store_true", help="read files that look transposed as they are")


def _common(parser: ArgumentParser, *, seeded: bool) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--config", type=Path, metavar="TOML", help="take options from this file, such as one saved beside results")
    if seeded:
        add(
            "--seed",
            type=_number(int, "from 0 to 2**32 - 1", lambda seed: 0 <= seed < 2**32),
            default=0,
            metavar="N",
            help="(default: 0)",
        )
    add("--n-jobs", type=_number(int, "other than 0", bool), metavar="N", help="cores to use; -1 for all (default: 1)")
    add("--device", default="cpu", help="where networks run, such as cuda (default: cpu)")
    add("--overwrite", action="store_true", help="replace existing output")
    add("-q", "--quiet", dest="verbose", action="store_false", help="show no progress")
