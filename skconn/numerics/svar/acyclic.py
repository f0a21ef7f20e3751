"""From weights that may hold cycles to an exact DAG."""

import numpy as np


def acyclic_part(dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep edges from the strongest down, unless they close a cycle. Return their mask, and an order that fits them."""
    kept, reaches = np.zeros(dag.shape, bool), np.eye(len(dag), dtype=bool)
    strongest_first = np.argsort(-np.abs(dag), axis=None, kind="stable")[: np.count_nonzero(dag)]
    for source, target in zip(*np.unravel_index(strongest_first, dag.shape), strict=True):
        if not reaches[target, source]:
            kept[source, target] = True
            reaches[reaches[:, source]] |= reaches[target]
    return kept, np.argsort(reaches.sum(axis=0), kind="stable")
