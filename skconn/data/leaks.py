"""A fitted model's memory of whom it trained on, which stays out of saved files."""

import warnings
from collections.abc import Sequence
from hashlib import blake2b

from pandas import isna

from skconn.data.scans import Record


class LeakWarning(UserWarning):
    """A model is scoring another scan of a subject that it trained on."""


def remember_subjects(records: Sequence[Record]) -> dict[str, set[int | None]]:
    """Return the checksums of each named subject's scans, by a digest of the name."""
    seen: dict[str, set[int | None]] = {}
    for record in filter(_is_named, records):
        seen.setdefault(_digest(record), set()).add(record.checksum)
    return seen


def warn_of_seen_subjects(records: Sequence[Record], seen: dict[str, set[int | None]]) -> None:
    """Warn of new scans of training subjects, and of training scans under new names.

    Whoever scores the training scans themselves knows it.
    """
    recordings = set().union(*seen.values()) - {None}

    def has_leaked(record: Record) -> bool:
        own = seen.get(_digest(record))
        return record.checksum in recordings if own is None else record.checksum not in own

    if leaked := list(filter(has_leaked, filter(_is_named, records))):
        warnings.warn(
            f"{len(leaked)} of {len(records)} scans are of subjects that the model trained on, or copies of their "
            f"scans, such as {leaked[0].subject!r}, so a score on them is inflated. Split by subject: use "
            "skconn.benchmark.run_benchmark, or a group splitter with groups. If they are other people, rename them.",
            LeakWarning,
            stacklevel=4,
        )


def _is_named(record: Record) -> bool:
    return isna(record.subject) is not True


def _digest(record: Record) -> str:
    """The subjects 1, 1.0 and "1" are one, as a table with a gap makes floats of whole numbers."""
    return blake2b(str(record.subject).removesuffix(".0").encode(), digest_size=8).hexdigest()
