"""Harmonisation of sites, fitted on the training scans alone."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread
from skconn._utils.params import HasMethods
from skconn.connectivity.adjuster import ConnectivityAdjuster
from skconn.data.covariates import CovariateWarning, Encoding, as_names, covariate_table, is_site, name_sites
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, as_scans
from skconn.data.subjects import subjects_of
from skconn.numerics.combat import apply_combat, fit_combat


class ComBat(ConnectivityAdjuster):
    """Even out each site's mean and spread in the output of a connectivity transformer.

    The estimates are shrunk across entries by empirical Bayes, within each block of a graph. The site is the covariate
    called ``site``, ``site_id``, ``scanner`` or the like. Scans of a site with fewer than two training subjects stay as
    they are, with a warning. Entries that never vary stay too, and those of a dead region count as missing.

    Parameters
    ----------
    connectivity : transformer
        From scans to graphs, matrices or vectors: one of skconn's, or nilearn's ``ConnectivityMeasure``.
    keep : str or list of str, optional
        Keys of ``Scan.covariates``, such as age, whose effects must not be taken for a site's. A new scan is harmonised
        with its own values, so one that gives `y` away is refused.

    Attributes
    ----------
    connectivity_ : transformer
    sites_ : list of str
    effects_ : dict
        For each block, its entries' ``mean`` and ``slopes`` on `keep`, and each site's ``shifts`` and ``scales``.

    See Also
    --------
    ConfoundRemover : Remove the mean effect of any covariate.

    References
    ----------
    Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using empirical Bayes
    methods. Biostatistics 8, 118-127.

    Yu et al. (2018). Statistical harmonization corrects site effects in functional connectivity measurements from
    multi-site fMRI data. Human Brain Mapping 39, 4213-4227.

    Examples
    --------
    >>> from skconn import FunctionalConnectivity
    >>> from skconn.datasets import make_cohort
    >>> scans = make_cohort(30, 6, n_sites=2, random_state=0).scans
    >>> ComBat(FunctionalConnectivity(output="matrix"), keep="age").fit(scans[2:]).transform(scans[:2]).shape
    (2, 6, 6)
    """

    _parameter_constraints: dict = {
        "connectivity": [HasMethods(["fit_transform", "transform"])],
        "keep": [str, list, tuple, None],
    }

    def __init__(self, connectivity: Any, keep: str | Sequence[str] | None = None) -> None:
        self.connectivity = connectivity
        self.keep = keep

    def fit_transform(self, X: Scans, y: Any = None) -> Any:
        """Fit, then transform the same scans. `y` is only checked against `keep`."""
        self._validate_params()
        scans, names = as_scans(X), as_names(self.keep)
        if any(map(is_site, names)):
            raise ValueError(f"keep names the site, which ComBat removes; got {names}.")
        n_subjects = pd.Series(subjects_of(scans)).groupby(_sites(scans)).nunique()
        self.sites_ = n_subjects.index[n_subjects > 1].drop("n/a", errors="ignore").tolist()
        if not self.sites_:
            raise ValueError("No site has two subjects, so none has a spread. Give more subjects.")
        self.encoding_ = Encoding.fit(scans, names)._asdict() if names else None
        members, kept = self._design(scans)
        if y is not None and _gives_away(kept, y):
            raise ValueError(
                f"keep={names} gives y away, and would write it into the graphs of new scans. Leave the target out."
            )
        self.connectivity_ = clone(self.connectivity)
        output = self.connectivity_.fit_transform(self._inputs(scans))
        columns = self._columns(output, scans)
        with one_blas_thread():
            self.effects_ = {name: fit_combat(values, members, kept) for name, values in columns.items()}
        return self._harmonize(output, columns, members, kept)

    def transform(self, X: Scans) -> Any:
        """Return the transformer's output, with each scan's site effect undone."""
        check_is_fitted(self)
        scans = as_scans(X)
        output = self.connectivity_.transform(self._inputs(scans))
        return self._harmonize(output, self._columns(output, scans), *self._design(scans))

    def _design(self, scans: list[Scan]) -> tuple[np.ndarray, np.ndarray]:
        """Return an indicator of each known site, and the covariates to keep."""
        sites = _sites(scans)
        if unknown := sorted(set(sites.tolist()) - set(self.sites_)):
            message = (
                f"Scans of sites with fewer than two training subjects stay as they are: {', '.join(unknown[:10])}."
            )
            warnings.warn(message, CovariateWarning, stacklevel=4)
        kept = Encoding(**self.encoding_).encode(scans) if self.encoding_ else np.empty((len(scans), 0))
        return (sites[:, np.newaxis] == self.sites_).astype(float), kept

    def _harmonize(self, output: Any, columns: dict[str, np.ndarray], members: np.ndarray, kept: np.ndarray) -> Any:
        with one_blas_thread():
            new = {
                k: np.nan_to_num(apply_combat(v, members, kept, self.effects_[k]), copy=False)
                for k, v in columns.items()
            }
        if not isinstance(output, Graphs):
            return new["output"].reshape(np.shape(output))
        return output.with_blocks({name: replace(block, values=new[name]) for name, block in output.blocks.items()})


def _sites(scans: list[Scan]) -> np.ndarray:
    if (sites := name_sites(covariate_table(scans))) is None:
        raise ValueError('The scans carry no site. Pass each as Scan(signals, covariates={"site": ...}).')
    return sites


def _gives_away(kept: np.ndarray, y: Any) -> bool:
    """Tell whether the covariates predict a column of `y`, or one of its classes, all but exactly."""
    design = np.c_[kept, np.ones(len(kept))]
    for _, column in pd.get_dummies(pd.DataFrame(np.asarray(y)).infer_objects()).astype(float).items():
        known = column.notna().to_numpy()
        values = column[known].to_numpy()
        errors = values - design[known] @ np.linalg.lstsq(design[known], values)[0]
        if errors @ errors < 0.01 * len(values) * values.var():
            return True
    return False
