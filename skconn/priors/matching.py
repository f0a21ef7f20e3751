"""Finding an atlas's region names in free text."""

import re
from collections import defaultdict
from collections.abc import Iterable

SIDES = {"l": "left", "lh": "left", "left": "left", "r": "right", "rh": "right", "right": "right"}
FILLER = {"the", "of", "gyrus", "gyri", "cortex", "lobe", "nucleus", "hemisphere", "bilateral"}
MIN_ABBREVIATION = 3

_LIST_NUMBER = re.compile(r"^\W*\d+[.)]\s", re.MULTILINE)
_SEPARATOR = re.compile(r"[\n,;:.]|\s-\s|\b(?:and|or)\b", re.IGNORECASE)
_WITHIN_NAME = r"(?:[^\w\n]|_)+"
_TAKEN = "\0"


class NameMatcher:
    """Match names as the atlas writes them anywhere in a text, then the remaining phrases word for word.

    A phrase such as "left superior frontal gyrus" matches ``Frontal_Sup_L``: order, case and filler do not count, and
    the atlas may abbreviate. A phrase without a side matches both. One with any other word matches nothing.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names, key=len, reverse=True)
        if blank := [name for name in self._names if not _words(name)]:
            raise ValueError(f"The region name {blank[0]!r} has no letters or digits to ask about. Rename it.")
        patterns = [f"({_WITHIN_NAME.join(_words(name))})" for name in self._names]
        self._verbatim = re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)", re.IGNORECASE)
        self._vocabulary = {word for name in self._names for word in _words(name)}
        self._by_words: dict[tuple[str, ...], list[tuple[str, set[str]]]] = defaultdict(list)
        for name in self._names:
            words, sides = self._parse(name)
            self._by_words[words].append((name, sides))

    def match(self, text: str) -> tuple[set[str], list[str]]:
        """Return the regions that `text` names, and its phrases that name none."""
        text = _LIST_NUMBER.sub("", text)
        found = {self._names[match.lastindex - 1] for match in self._verbatim.finditer(text) if match.lastindex}
        unmatched = []
        for phrase in _SEPARATOR.split(self._verbatim.sub(_TAKEN, text)):
            words, wanted = self._parse(phrase)
            if words and _TAKEN not in phrase:
                names = {name for name, sides in self._by_words.get(words, []) if not wanted or sides <= wanted}
                found |= names
                if not names:
                    unmatched.append(phrase.strip(" \t\r*-•"))
        return found, unmatched

    def _parse(self, phrase: str) -> tuple[tuple[str, ...], set[str]]:
        words = [word for word in _words(phrase) if word not in FILLER]
        content = sorted(self._abbreviate(word) for word in words if word not in SIDES)
        return tuple(content), {SIDES[word] for word in words if word in SIDES}

    def _abbreviate(self, word: str) -> str:
        prefixes = (word[:length] for length in range(len(word), MIN_ABBREVIATION - 1, -1) if word.isalpha())
        return next((prefix for prefix in prefixes if prefix in self._vocabulary), word)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
