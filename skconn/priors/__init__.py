"""Prior knowledge of which regions are affiliated, for the `prior` of `AffinityConnectivity`.

A prior is a symmetric DataFrame of zeros and ones, with ones on the diagonal and region names on both axes.
"""

from skconn.priors.aal import aal_prior
from skconn.priors.language_model import prior_from_language_model
from skconn.priors.networks import prior_from_networks

__all__ = ["aal_prior", "prior_from_language_model", "prior_from_networks"]
