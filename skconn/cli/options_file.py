"""A study's options as a TOML file, whose keys are the long flags and whose paths start at its own folder."""

import json
import os
import tomllib
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

import skconn

# These say how a study runs, and not what it is. In a file from someone else, they could replace or send away data.
_NOT_OF_THE_STUDY = {"config", "device", "help", "n_jobs", "overwrite", "scheduler", "verbose"}


def study_options(parser: ArgumentParser) -> dict[str, Action]:
    """Return a subcommand's options that belong in the file, by their keys."""
    actions = [action for action in parser._actions if action.dest not in _NOT_OF_THE_STUDY]
    return {(action.option_strings or [action.dest])[-1].removeprefix("--"): action for action in actions}


def read_options(path: Path, parser: ArgumentParser) -> dict[Action, Any]:
    """Return a file's values, checked as those of flags are."""
    actions, values = study_options(parser), {}
    try:
        with path.open("rb") as file:
            options = tomllib.load(file)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {path}: {error}")
    for key, value in options.items():
        if key not in actions:
            parser.error(f"{path} has the key {key!r}. Choose from: {', '.join(actions)}")
        try:
            values[actions[key]] = _parse(actions[key], value, path.parent)
        except (ArgumentTypeError, ValueError) as error:
            parser.error(f"{key} in {path}: {error}")
    return values


def format_options(args: Namespace, folder: Path) -> str:
    """Return the text of a file in `folder` that reruns this command."""
    lines = [f"# skconn {skconn.__version__}. To rerun: skconn {args.command} --config THIS_FILE --overwrite"]
    for key, action in study_options(args.parser).items():
        if (value := getattr(args, action.dest)) is None or value == []:
            continue
        if _is_path(action):
            paths = [os.path.relpath(Path(path).expanduser().resolve(), folder.resolve()) for path in _as_list(value)]
            value = paths if isinstance(value, list) else paths[0]
        lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")  # JSON's strings and lists are TOML's too.
    return "\n".join(lines) + "\n"


def _parse(action: Action, value: Any, folder: Path) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError(f"must be true or false; got {value!r}")
        return value
    texts = [str(folder / Path(str(part)).expanduser() if _is_path(action) else part) for part in _as_list(value)]
    parts = [action.type(text) if callable(action.type) else text for text in texts]
    if action.choices and not set(parts) <= set(action.choices):
        raise ValueError(f"must be one of {', '.join(action.choices)}; got {value!r}")
    if action.nargs in ("+", "*") or isinstance(action.default, list):
        return parts
    if len(parts) != 1:
        raise ValueError(f"must be one value; got {value!r}")
    return parts[0]


def _is_path(action: Action) -> bool:
    return action.type is Path or action.dest == "source"


def _as_list(value: Any) -> list:
    return value if isinstance(value, list) else [value]
