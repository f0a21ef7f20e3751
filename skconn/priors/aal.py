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
        Symmetric zeros and ones, named and ordered as the atlas is. ``attrs["codes"]`` holds each name's code in the
        atlas's image, by which scans with numeric headers, such as ABIDE's, find their regions.

    See Also
    --------
    prior_from_networks, prior_from_language_model : Priors for other atlases.

    References
    ----------
    Tzourio-Mazoyer et al. (2002). Automated anatomical labeling of activations in SPM using a macroscopic anatomical
    parcellation of the MNI MRI single-subject brain. NeuroImage 15, 273-289.

    Examples
    --------
    >>> prior = aal_prior()
    >>> prior.loc["Precentral_L", ["Postcentral_L", "Calcarine_L"]].tolist()
    [1.0, 0.0]
    """
    with (files("skconn.priors") / "aal.csv").open() as file:
        table = pd.read_csv(file, index_col="structure")
    partners = table["affiliated"].str.split()
    # The right side's code follows the left's.
    codes = {
        name: code + name.endswith("_R") for structure, code in table["code"].items() for name in _sides(structure)
    }
    pairs = [_sides(structure) for structure in partners.index]
    for structure, partner in partners.explode().items():
        crosses = structure.startswith("Cerebelum") != partner.startswith("Cerebelum")
        pairs += zip(_sides(structure), _sides(partner)[:: -1 if crosses else 1], strict=True)
    prior = prior_from_pairs(region_index(codes), pairs)
    prior.attrs["codes"] = codes
    return prior


def _sides(structure: str) -> tuple[str, str]:
    return (structure, structure) if structure.startswith("Vermis") else (f"{structure}_L", f"{structure}_R")
