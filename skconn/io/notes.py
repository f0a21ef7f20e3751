"""What loading left out, and what it tells aloud."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


class CohortWarning(UserWarning):
    """Some scans or participants were left out of a cohort, or a value or a file was read in one of two ways."""


@dataclass
class Report:
    """Why each path was skipped, and the items of each note."""

    skipped: dict[Path, str] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def tell(self, note: str, *items: object) -> None:
        if items:
            self.notes.setdefault(note, []).extend(map(str, items))

    def skip(self, path: Path, reason: str, aloud: bool = False) -> None:
        self.skipped[path] = reason
        if aloud:
            self.tell("Skipped", f"{path} ({reason})")

    def warn(self) -> None:
        """Give all notes in one warning, to the caller of a public function."""
        if message := " ".join(f"{note}: {some(items)}." for note, items in self.notes.items()):
            warnings.warn(message, CohortWarning, stacklevel=3)


def some(items: Iterable[object]) -> str:
    """List the first few items for a message."""
    names = list(map(str, items))
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
