"""The subcommands and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import skconn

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


def make_parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(prog="skconn", description="Turn fMRI time series into brain graphs, and classify people.")
    parser.add_argument("--version", action="version", version=f"skconn {skconn.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, summary, add_options in [
        ("benchmark", "cross-validate models on the same folds", _benchmark),
        ("connect", "write each scan's graph, and a table of all edges", _connect),
        ("fit", "fit a model on all scans and save it", _fit),
        ("predict", "classify scans with a saved model", _predict),
    ]:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_options(command)
        _common(command, seeded=name != "predict")
    return parser


def _benchmark(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="*", help=f"{_SOURCE_HELP} (default: a simulated cohort)")
    _cohort(parser)
    add("--label", metavar="COLUMN", help="the column to predict")
    add("--positive", metavar="CLASS", help="the class that sensitivity refers to (default: the one unlike 'control')")
    add(
        "--models",
        nargs="+",
        default=["tangent", "tbds"],
        metavar="NAME",
        help="such as tangent, svar, tbds, affinity or bnt; the first is the reference (default: tangent tbds)",
    )
    folds = parser.add_mutually_exclusive_group()
    folds.add_argument("--folds", type=_at_least(2), default=5, metavar="N", help="stratified, by subject (default: 5)")
    folds.add_argument("--leave-out", metavar="COLUMN", help="test on each site of this column in turn")
    add("--repeats", type=_at_least(1), default=1, metavar="N", help="how often the folds are drawn (default: 1)")
    share = _number(float, "above 0 and at most 1", lambda value: 0 < value <= 1)
    add("--train-shares", nargs="+", type=share, default=[1.0], metavar="SHARE", help="a learning curve: 0.03 0.3 1")
    add("--store", type=Path, metavar="FOLDER", help="keep finished folds here, and resume from them")
    add("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster")
    add("-o", "--output", type=Path, metavar="TABLE", help="write a row a model and fold, as .tsv, .csv or .xlsx")
    add("--report", type=Path, metavar="HTML", help="write a self-contained report")


def _connect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="+", help=_SOURCE_HELP)
    _cohort(parser)
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where to write")
    methods = ["svar", "affinity", "correlation", "partial-correlation", "tangent"]
    add("--method", choices=methods, default="svar", help="(default: svar, which is directed)")
    add("--n-lags", type=_at_least(0), metavar="N", help="svar's longest lag")
    add("--structure", choices=["cohort", "scan"], help="svar's DAG: one for the cohort (default), or one a scan")


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="+", help=_SOURCE_HELP)
    _cohort(parser)
    add("--label", required=True, metavar="COLUMN", help="the column to predict")
    add("--model", default="tbds", metavar="NAME", help="such as tangent, svar, tbds or affinity (default: tbds)")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the model's file, such as model.skops")
    add("--report", type=Path, metavar="HTML", help="write a self-contained report")


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a file from skconn fit or skconn.io.save_model")
    add("source", nargs="+", help=_SOURCE_HELP)
    _cohort(parser)
    add("-o", "--output", type=Path, metavar="TABLE", help="write a .tsv, .csv or .xlsx file, instead of printing")


def _cohort(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the cohort").add_argument
    add(
        "--participants",
        type=Path,
        metavar="TABLE",
        help=".tsv, .csv or .xlsx (default, where a column is needed: the one named participants in the folder)",
    )
    add("--id-column", metavar="COLUMN", help="the column of ids (default: one named like participant_id)")
    add("--covariates", nargs="+", default=[], metavar="COLUMN", help="such as site or age; not removed from graphs")
    add("--transpose", action="store_true", help="the files have a row a region and a column a frame")
    add("--no-orientation-check", action="store_true", help="read files that look transposed as they are")


def _common(parser: ArgumentParser, *, seeded: bool) -> None:
    add = parser.add_argument_group("running").add_argument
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
