"""A prior from a language model's answers."""

import warnings
from collections.abc import Callable, Sequence

from sklearn.utils import Bunch

from skconn._utils.parallel import progress
from skconn.priors.matching import NameMatcher
from skconn.priors.table import prior_from_pairs, region_index


def prior_from_language_model(
    region_names: Sequence[str], ask: Callable[[str], str], *, atlas: str | None = None, verbose: int = 0
) -> Bunch:
    """Ask a language model which regions are affiliated with each region, and match its answers to the names.

    The question is "Which brain regions are affiliated with the {region} in the {atlas} atlas?". Two regions are
    affiliated if the answer for either one names the other. A warning counts what could not be matched.
    skconn itself calls no service.

    Parameters
    ----------
    region_names : sequence of str
        The atlas's regions.
    ask : callable
        Takes the question and returns the answer, both as text. It is called once for each region.
    atlas : str, optional
        The atlas's name. Without it, the question ends after the region.
    verbose : int
        Whether to show a progress bar.

    Returns
    -------
    prior : DataFrame of shape (n_regions, n_regions)
        Symmetric zeros and ones.
    unmatched : dict
        The phrases that named no region, by the region that was asked about.
    unanswered : list of str
        The regions whose answer named no other region.
    answers : dict
        Every answer, by region.

    See Also
    --------
    aal_prior : A ready table for the AAL atlas.

    Examples
    --------
    >>> names = ["Precentral_L", "Postcentral_L", "Calcarine_L"]
    >>> result = prior_from_language_model(names, lambda question: "Precentral_L and the left postcentral gyrus.")
    >>> result.prior.loc["Precentral_L", "Postcentral_L"].item(), result.unmatched
    (1.0, {})
    """
    regions = region_index(region_names).astype(str)
    matcher = NameMatcher(regions)
    where = f" in the {atlas} atlas" if atlas else ""
    result = Bunch(unmatched={}, unanswered=[], answers={})
    pairs = []
    for region in progress(regions, "Questions", verbose):
        answer = ask(f"Which brain regions are affiliated with the {region}{where}?")
        if not isinstance(answer, str):
            raise TypeError(f"ask must return the answer as text; for {region!r} it gave {type(answer).__name__}.")
        named, unmatched = matcher.match(answer)
        pairs += [(region, other) for other in named]
        result.answers[region] = answer
        if unmatched:
            result.unmatched[region] = unmatched
        if not named - {region}:
            result.unanswered.append(region)
    if result.unmatched or result.unanswered:
        warnings.warn(
            f"Of {len(regions)} answers, {len(result.unmatched)} hold phrases that match no region, and "
            f"{len(result.unanswered)} name no other region. See `unmatched` and `unanswered` in the result.",
            stacklevel=2,
        )
    result.prior = prior_from_pairs(regions, pairs)
    return result
