"""The prior for the AAL atlas."""

from importlib.resources import files

import pandas as pd

from skconn.priors.table import prior_from_pairs, region_index


def aal_prior() -> pd.DataFrame:
    """Return which of the 116 regions of the AAL atlas are affiliated.

    The table is model-labelled: a language model wrote it from its knowledge of anatomy and of resting-state
    networks. It was fitted to no data, and no anatomist has checked it.

    It lists each structure's partners once for both hemispheres. A region is affiliated with its mirror image and
    with its partners on the same side, except that the cerebellum pairs with the opposite side of the cerebrum, and
    the vermis with both sides.

    Returns
    -------
    DataFrame of shape (116, 116)
        Symmetric zeros and ones, named and ordered as the atlas is.

    Examples
    --------
    >>> prior = aal_prior()
    >>> prior.loc["Precentral_L", ["Postcentral_L", "Calcarine_L"]].tolist()
    [1.0, 0.0]
    """
    with (files("skconn.priors") / "aal.csv").open() as file:
        partners = pd.read_csv(file, index_col="structure")["affiliated"].str.split()
    regions = region_index(dict.fromkeys(name for structure in partners.index for name in _sides(structure)))
    pairs = [_sides(structure) for structure in partners.index]
    for structure, partner in partners.explode().items():
        crosses = structure.startswith("Cerebelum") != partner.startswith("Cerebelum")
        pairs += zip(_sides(structure), _sides(partner)[:: -1 if crosses else 1], strict=True)
    return prior_from_pairs(regions, pairs)


def _sides(structure: str) -> tuple[str, str]:
    return (structure, structure) if structure.startswith("Vermis") else (f"{structure}_L", f"{structure}_R")
