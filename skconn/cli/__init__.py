"""The ``skconn`` command. A subcommand's module loads only once it is chosen, so that ``--help`` is instant."""

import os
import warnings
from collections.abc import Sequence
from importlib import import_module

from skconn.cli.messages import Messages
from skconn.cli.parser import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    args = parse_arguments(argv)
    messages = Messages()
    if not args.verbose:
        os.environ["SKCONN_QUIET"] = "1"  # which reaches the compiler in worker processes too
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: messages.tell("warning", message)
            if not getattr(args, "scheduler", None):  # whose workers have the device, and are asked for it
                check_device_here(args.device)
            import_module(f"skconn.cli.{args.command}").run(args)
    except KeyboardInterrupt:
        messages.tell("error", "interrupted.")
        return 130
    except Exception as error:
        is_plain = isinstance(error, ValueError | OSError | ImportError)
        messages.tell("error", error if is_plain else f"{type(error).__name__}: {error}")
        return 1
    return 0


def check_device_here(device: str) -> None:
    """Refuse a device that this machine lacks, or a benchmark would run its other models and then fail fold by fold."""
    if device != "cpu":
        from skconn.nn.runtime import check_device

        check_device(device)
