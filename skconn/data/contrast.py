"""Which class is set against the rest: the one rule behind every `positive` parameter."""

import re
from typing import Any

import numpy as np

_UNAFFECTED = re.compile(
    r"(controls?|ctrl|ctl|con|hcs?|nc|cn|td|tdc|tc|healthy|normal|(neuro)?typical(ly)?|unaffected|no|non|not|none"
    r"|neg|negative|false)",
    re.IGNORECASE,
)


def positive_class(classes: np.ndarray, positive: Any = None) -> Any:
    """Return the positive one of sorted classes, or None if there are more than two and none is named.

    Of two, it is the one that sorts last, unless that reads like "control".
    """
    names = classes.tolist()
    if positive is not None:
        if positive not in names:
            raise ValueError(f"The positive class {positive!r} is not among the labels, which are {names}.")
        return names[names.index(positive)]
    if len(names) > 2:
        return None
    last_is_unaffected = any(map(_UNAFFECTED.fullmatch, re.split(r"[\W_]+", str(names[1]))))
    return names[0] if last_is_unaffected else names[1]


def name_contrast(classes: np.ndarray, positive: Any) -> str:
    """Return the contrast as tables and colour bars name it, such as "autism - control", given `positive_class`."""
    names = classes.tolist()
    if positive is None:
        return "among " + ", ".join(map(str, names))
    others = [name for name in names if name != positive]
    return f"{positive} - {others[0] if len(others) == 1 else 'the rest'}"
