"""The ``skconn`` command. A subcommand's module loads only once it is chosen, so that ``--help`` is instant."""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from skconn.cli.parser import make_parser

# The library's errors name a mend in Python's terms.
_AS_FLAGS = {
    "transpose=True": "--transpose",
    "leave out transpose": "leave out --transpose",
    "check_orientation=False": "--no-orientation-check",
    "pass id_column": "pass --id-column",
    "n_repeats with leave_out or a splitter": "--repeats with --leave-out",
    "train_shares": "--train-shares",
    "lower n_lags": "lower --n-lags",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    args = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            import_module(f"skconn.cli.{args.command}").run(args)
    except KeyboardInterrupt:
        _tell("error", "interrupted.")
        return 130
    except Exception as error:
        is_plain = isinstance(error, ValueError | OSError | ImportError)
        _tell("error", error if is_plain else f"{type(error).__name__}: {error}")
        return 1
    return 0


def _tell(kind: str, message: object) -> None:
    line = " ".join(str(message).splitlines())
    for python, flag in _AS_FLAGS.items():
        line = line.replace(python, flag)
    print(f"skconn: {kind}: {line}", file=sys.stderr)
