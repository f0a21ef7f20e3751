"""A fitted model's memory of whom it trained on, which stays out of saved files."""

import warnings
from collections.abc import Sequence
from hashlib import blake2b

from skconn.data.scans import Record


class LeakWarning(UserWarning):
    """A model is scoring another scan of a subject that it trained on."""


def remember_subjects(records: Sequence[Record]) -> dict[str, set[int | None]]:
    """Return the checksums of each named subject's scans, by a digest of the name."""
    seen: dict[str, set[int | None]] = {}
    for record in records:
        if record.subject is not None and record.subject == record.subject:  # NaN names nobody
            seen.setdefault(_digest(record), set()).add(record.checksum)
    return seen


def warn_of_seen_subjects(records: Sequence[Record], seen: dict[str, set[int | None]]) -> None:
    """Warn of new scans of training subjects. Whoever scores the training scans themselves knows it."""
    leaked = [record for record in records if record.checksum not in seen.get(_digest(record), [record.checksum])]
    if leaked:
        warnings.warn(
            f"{len(leaked)} of {len(records)} scans are of subjects that the model trained on, such as "
            f"{leaked[0].subject!r}, so a score on them is inflated. Split by subject: use "
            "skconn.benchmark.run_benchmark, or a group splitter with groups. If they are other people, rename them.",
            LeakWarning,
            stacklevel=4,
        )


def _digest(record: Record) -> str:
    return blake2b(str(record.subject).encode(), digest_size=8).hexdigest()
