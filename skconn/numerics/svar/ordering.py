"""Search over the orders of regions: each region in turn moves to its best place among its candidate parents."""

from typing import NamedTuple

import numpy as np

from skconn._utils.jit import compiled, inlined, inner
from skconn.numerics.svar.selection import BARRED, Workspace, select_parents

# A region and its candidates fill one bit mask, and one round of a vectorised loop.
N_SLOTS = 32
_MEMO_SIZE = 256
_MAX_SWEEPS = 50
_MAX_TRIES, _TRY_BUDGET = 20, 2000
_TOLERANCE = 1e-5


class Candidates(NamedTuple):
    """Each region's small selection problem, with the answers found so far. Sets of slots are bit masks."""

    columns: np.ndarray  # (region, slot): the region itself, then its candidates, then -1
    mirror: np.ndarray  # (region, slot): the region's slot among that candidate's candidates; -1 for a lag
    covariances: np.ndarray  # (region, pool, slot, slot)
    variances: np.ndarray  # (region, pool, slot)
    odds: np.ndarray  # (region, slot)
    memo_sets: np.ndarray  # (region, entry, 2): the slots allowed, and those chosen
    memo_scores: np.ndarray  # (region, entry)
    memo_size: np.ndarray  # (region,)


class Ordering(NamedTuple):
    """Where a descent ended."""

    order: np.ndarray
    score: float
    converged: bool  # no single move lowers the score
    levels: np.ndarray  # (region,): the step at which each region comes in the next restart


def acyclic_part(dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep edges from the strongest down, unless they close a cycle. Return their mask, and an order that fits them."""
    kept, reaches = np.zeros(dag.shape, bool), np.eye(len(dag), dtype=bool)
    strongest_first = np.argsort(-np.abs(dag), axis=None, kind="stable")[: np.count_nonzero(dag)]
    for source, target in zip(*np.unravel_index(strongest_first, dag.shape), strict=True):
        if not reaches[target, source]:
            kept[source, target] = True
            reaches[reaches[:, source]] |= reaches[target]
    return kept, np.argsort(reaches.sum(axis=0), kind="stable")


def gather_candidates(covariances: np.ndarray, ranked: np.ndarray, order: np.ndarray, odds: np.ndarray) -> Candidates:
    """Admit each region's `ranked` columns, rank by rank, while slots last. Contemporaneous ones are mutual."""
    n_regions, n_pools = len(order), len(covariances)
    candidates = Candidates(
        columns=np.full((n_regions, N_SLOTS), -1, np.int64),
        mirror=np.full((n_regions, N_SLOTS), -1, np.int64),
        covariances=np.zeros((n_regions, n_pools, N_SLOTS, N_SLOTS), np.float32),
        variances=np.zeros((n_regions, n_pools, N_SLOTS), np.float32),
        odds=np.full((n_regions, N_SLOTS), BARRED, np.float32),
        memo_sets=np.empty((n_regions, _MEMO_SIZE, 2), np.int64),
        memo_scores=np.empty((n_regions, _MEMO_SIZE)),
        memo_size=np.zeros(n_regions, np.int64),
    )
    _admit(covariances, ranked, order, odds, np.ones(n_regions, np.int32), candidates)
    return candidates


@compiled
def _admit(
    covariances: np.ndarray,
    ranked: np.ndarray,
    order: np.ndarray,
    odds: np.ndarray,
    used: np.ndarray,
    candidates: Candidates,
) -> None:
    n_regions, columns, mirror, local = len(order), candidates.columns, candidates.mirror, candidates.covariances
    for region in order:
        columns[region, 0] = region
    for rank in range(ranked.shape[1]):
        for region in order:
            column = ranked[region, rank]
            refused = column < 0 or used[region] == N_SLOTS or (column < n_regions and used[column] == N_SLOTS)
            for slot in range(used[region]):
                refused |= columns[region, slot] == column
            if refused:
                continue
            if column < n_regions:
                mirror[region, used[region]], mirror[column, used[column]] = used[column], used[region]
                columns[column, used[column]] = region
                used[column] += 1
            columns[region, used[region]] = column
            used[region] += 1

    for region in range(n_regions):
        for slot in range(used[region]):
            candidates.odds[region, slot] = odds[region, columns[region, slot]]
            for pool in range(len(covariances)):
                for other in range(slot + 1):
                    value = covariances[pool, columns[region, slot], columns[region, other]]
                    local[region, pool, slot, other] = local[region, pool, other, slot] = value
                candidates.variances[region, pool, slot] = local[region, pool, slot, slot]


def improve_order(
    order: np.ndarray, candidates: Candidates, bonus: np.ndarray, n_restarts: int, work: Workspace
) -> Ordering:
    """Return a better order.

    The score falls by ``bonus[i, j]``, which is antisymmetric, when i passes from after its candidate j to before it.
    A move is often blocked by unrelated regions in its way, so the search restarts from other orders of the same graph.
    """
    found = _descend(order.copy(), candidates, bonus, True, work)
    for restart in range(n_restarts):
        order = found.order[np.argsort(found.levels[found.order], kind="stable")]
        found = _descend(order, candidates, bonus, restart % 2 == 1, work)
    return found


def escape_local_optimum(best: Ordering, candidates: Candidates, bonus: np.ndarray, work: Workspace) -> Ordering:
    """Search again from the order with a stretch reversed, and keep the best. Small graphs get many tries."""
    n_tries = min(_MAX_TRIES, _TRY_BUDGET // len(best.order) ** 2)
    if not n_tries:
        return best
    for start, stop in np.sort(np.random.default_rng(0).integers(len(best.order), size=(n_tries, 2))):
        order = best.order.copy()
        order[start : stop + 1] = best.order[start : stop + 1][::-1]
        trial = improve_order(order, candidates, bonus, 1, work)
        if trial.score < best.score - _TOLERANCE:
            best = trial
    return best


def _descend(order: np.ndarray, candidates: Candidates, bonus: np.ndarray, late: bool, work: Workspace) -> Ordering:
    """Reorder in place until no single move lowers the score."""
    by_region = np.zeros((5, len(order)), np.int64)
    slots, gains = np.empty(N_SLOTS, np.int64), np.empty(N_SLOTS)
    score, converged = _sweep(order, candidates, bonus, late, work, slots, gains, *by_region)
    return Ordering(order, score, converged, by_region[-1])


@compiled
def _sweep(
    order: np.ndarray,
    candidates: Candidates,
    bonus: np.ndarray,
    late: bool,
    work: Workspace,
    slots: np.ndarray,
    gains: np.ndarray,
    position: np.ndarray,
    allowed: np.ndarray,
    settled: np.ndarray,
    turns: np.ndarray,
    levels: np.ndarray,
) -> tuple[float, bool]:
    """One kernel for the whole descent, since each kernel that selects parents compiles that code anew."""
    for place in range(len(order)):
        position[order[place]] = place
    for region in order:
        allowed[region] = _allowed_slots(region, position, candidates)
    converged, n_sweeps = False, 0
    while not converged and n_sweeps < _MAX_SWEEPS:
        converged, n_sweeps = True, n_sweeps + 1
        for place in range(len(order)):
            turns[place] = order[place]
        for region in turns:
            if not settled[region]:
                settled[region] = True
                n_neighbours = _sort_neighbours(region, position, candidates, slots)
                place = _best_place(region, slots[:n_neighbours], gains, position, allowed, candidates, bonus, work)
                if place != position[region]:
                    _move(region, place, order, position)
                    _update_around(region, position, allowed, settled, candidates)
                    converged = False
    return _score_and_level(order, allowed, candidates, bonus, late, work, levels), converged


@inlined
def _score_and_level(
    order: np.ndarray,
    allowed: np.ndarray,
    candidates: Candidates,
    bonus: np.ndarray,
    late: bool,
    work: Workspace,
    levels: np.ndarray,
) -> float:
    """Return an order's score. Write the earliest or latest step at which each region keeps its parents and bonuses."""
    total = 0.0
    for index in range(len(order)):
        region = order[-1 - index if late else index]
        score, chosen = _select(region, allowed[region], candidates, work)
        total += score
        for slot in range(N_SLOTS):
            other = candidates.columns[region, slot]
            if candidates.mirror[region, slot] >= 0 and allowed[region] >> slot & 1:
                total -= bonus[other, region] / 2
                if chosen >> slot & 1 or bonus[other, region] > 0:
                    if late:
                        levels[other] = min(levels[other], levels[region] - 1)
                    else:
                        levels[region] = max(levels[region], levels[other] + 1)
    return total


@inlined
def _update_around(
    region: int, position: np.ndarray, allowed: np.ndarray, settled: np.ndarray, candidates: Candidates
) -> None:
    """Record a region's move, and mark the regions whose best place it may have changed."""
    before, allowed[region] = allowed[region], _allowed_slots(region, position, candidates)
    for slot in range(N_SLOTS):
        if candidates.mirror[region, slot] >= 0:
            neighbour = candidates.columns[region, slot]
            settled[neighbour] = False
            if (before ^ allowed[region]) >> slot & 1:
                allowed[neighbour] ^= 1 << candidates.mirror[region, slot]
                for other in range(N_SLOTS):
                    if candidates.mirror[neighbour, other] >= 0:
                        settled[candidates.columns[neighbour, other]] = False


@inner
def _best_place(
    region: int,
    slots: np.ndarray,
    gains: np.ndarray,
    position: np.ndarray,
    allowed: np.ndarray,
    candidates: Candidates,
    bonus: np.ndarray,
    work: Workspace,
) -> int:
    """Walk a region from behind its last neighbour to before its first, and return the position that scores best."""
    own = allowed[region]
    for slot in slots:
        own |= 1 << slot
    # Scores leave out what the neighbours score now, so `others` is zero at the present position.
    others = 0.0
    for index, slot in enumerate(slots):
        gains[index] = _gain(region, slot, allowed, candidates, work) + bonus[region, candidates.columns[region, slot]]
        others += 0 if allowed[region] >> slot & 1 else gains[index]

    floor = _select(region, own, candidates, work)[0]
    best, best_place = _select(region, allowed[region], candidates, work)[0], position[region]
    if others + floor < best - _TOLERANCE:
        best, best_place = others + floor, position[candidates.columns[region, slots[0]]]
    for index, slot in enumerate(slots):
        own &= ~(1 << slot)
        others -= gains[index]
        if others + floor < best - _TOLERANCE:  # with fewer parents to choose from, its own score can only rise
            floor = _select(region, own, candidates, work)[0]
            if others + floor < best - _TOLERANCE:
                behind = position[candidates.columns[region, slot]]
                best, best_place = others + floor, behind - (behind > position[region])
    return best_place


@inlined
def _gain(region: int, slot: int, allowed: np.ndarray, candidates: Candidates, work: Workspace) -> float:
    """Return how much lower a neighbour scores with the region before it than after it."""
    neighbour, bit = candidates.columns[region, slot], 1 << candidates.mirror[region, slot]
    with_region = _select(neighbour, allowed[neighbour] | bit, candidates, work)[0]
    return _select(neighbour, allowed[neighbour] & ~bit, candidates, work)[0] - with_region


@inlined
def _select(region: int, allowed: int, candidates: Candidates, work: Workspace) -> tuple[float, int]:
    """Return a region's best score with parents from the allowed slots, and the slots chosen.

    An earlier answer stands if it had at least these slots to choose from, and chose none but these.
    """
    sets = candidates.memo_sets
    for entry in range(candidates.memo_size[region]):
        if not (allowed & ~sets[region, entry, 0]) | (sets[region, entry, 1] & ~allowed):
            return candidates.memo_scores[region, entry], sets[region, entry, 1]
    return _select_afresh(region, allowed, candidates, work)


@inner
def _select_afresh(region: int, allowed: int, candidates: Candidates, work: Workspace) -> tuple[float, int]:
    for slot in range(N_SLOTS):
        work.odds[slot] = candidates.odds[region, slot] if allowed >> slot & 1 else BARRED
    score, n_parents, _ = select_parents(candidates.covariances[region], candidates.variances[region], 0, 1.0, work)
    chosen = 0
    for step in range(n_parents):
        chosen |= 1 << work.chosen[step]
    entry = candidates.memo_size[region]
    if entry < _MEMO_SIZE:
        candidates.memo_sets[region, entry, 0], candidates.memo_sets[region, entry, 1] = allowed, chosen
        candidates.memo_scores[region, entry] = score
        candidates.memo_size[region] += 1
    return score, chosen


@inlined
def _allowed_slots(region: int, position: np.ndarray, candidates: Candidates) -> int:
    allowed = 0
    for slot in range(N_SLOTS):
        if candidates.mirror[region, slot] < 0 or position[candidates.columns[region, slot]] < position[region]:
            allowed |= 1 << slot
    return allowed


@inlined
def _sort_neighbours(region: int, position: np.ndarray, candidates: Candidates, slots: np.ndarray) -> int:
    """Write the slots of a region's contemporaneous candidates, last in the order first, and return their number."""
    columns, count = candidates.columns, 0
    for slot in range(N_SLOTS):
        if candidates.mirror[region, slot] >= 0:
            index = count
            while index and position[columns[region, slots[index - 1]]] < position[columns[region, slot]]:
                slots[index] = slots[index - 1]
                index -= 1
            slots[index] = slot
            count += 1
    return count


@inlined
def _move(region: int, place: int, order: np.ndarray, position: np.ndarray) -> None:
    step = 1 if place > position[region] else -1
    for index in range(position[region], place, step):
        order[index] = order[index + step]
        position[order[index]] = index
    order[place], position[region] = region, place
