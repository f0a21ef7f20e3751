import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import fsolve

from skconn import ComBat, FunctionalConnectivity, Scan, SVARDagConnectivity
from skconn.data.covariates import CovariateWarning
from skconn.datasets import make_cohort
from skconn.io import load_model, save_model
from skconn.numerics.combat import apply_combat, fit_combat

SITES = np.arange(120) % 3
MEMBERS = np.eye(3)[SITES]


@pytest.fixture(scope="module")
def table():
    """Values with a shift and a scale for each site and column, and an effect of an age that follows site."""
    rng = np.random.default_rng(0)
    age = (rng.normal(size=120) + SITES)[:, np.newaxis]
    scales = rng.uniform(0.8, 1.2, (3, 40)) * [[0.5], [1], [2]]
    return rng.normal(size=(120, 40)) * scales[SITES] + rng.normal(size=(3, 40))[SITES] + 2 * age, age


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(40, 6, 80, n_sites=2, random_state=0)


def test_estimates_solve_the_papers_equations(table):
    values, age = table
    design = np.c_[MEMBERS, age]
    coef = np.linalg.lstsq(design, values)[0]
    deviation = (values - design @ coef).std(axis=0)
    z = ((values - age * coef[3] - coef[:3].mean(axis=0)) / deviation)[SITES == 2]
    means, variances = z.mean(axis=0), z.var(axis=0, ddof=1)

    def mismatch(parameters):
        return np.subtract(
            stats.invgamma.stats(parameters[0], scale=parameters[1]), (variances.mean(), variances.var(ddof=1))
        )

    shape, rate = fsolve(mismatch, [10, 20])
    model = fit_combat(values, MEMBERS, age)
    shift, spread = model["shifts"][2] / deviation, model["scales"][2] ** 2
    weight = 40 * means.var(ddof=1)
    assert_allclose(model["slopes"][0], coef[3])
    assert_allclose(shift, (weight * means + spread * means.mean()) / (weight + spread), atol=1e-6)
    assert_allclose(spread, (rate + ((z - shift) ** 2).sum(axis=0) / 2) / (20 + shape - 1), rtol=1e-5)


def test_sites_become_alike_around_gaps_and_the_kept_effect_stays(table):
    values, age = table
    values = np.where((SITES[:, np.newaxis] == 0) & (np.arange(40) < 3), np.nan, values)
    left = apply_combat(values, MEMBERS, age, fit_combat(values, MEMBERS, age)) - 2 * age
    left -= np.nanmean(left, axis=0)
    assert_array_equal(np.isnan(left), np.isnan(values))
    assert np.ptp([np.nanstd(left[site == SITES]) for site in range(3)]) < 0.1
    assert max(np.abs(left[site == SITES].mean(axis=0)).mean() for site in (1, 2)) < 0.2


def test_a_scan_is_harmonised_alone_keeps_its_dag_and_survives_saving(cohort, tmp_path):
    model = ComBat(SVARDagConnectivity(random_state=0), keep="age").fit(cohort.scans[:30], cohort.labels[:30])
    graphs, plain = model.transform(cohort.scans[30:]), model.connectivity_.transform(cohort.scans[30:])
    assert graphs.blocks.keys() == plain.blocks.keys()
    assert_array_equal(graphs[:, 0] != 0, plain[:, 0] != 0)
    assert not np.allclose(graphs[:, 0], plain[:, 0], atol=1e-3)
    save_model(model, tmp_path / "model.skops")
    assert_array_equal(load_model(tmp_path / "model.skops").transform(cohort.scans[35:36])[0], graphs[5])


@pytest.mark.filterwarnings("ignore::skconn.data.scans.DeadRegionWarning")
def test_a_dead_region_is_missing_in_vectors_too(cohort):
    dead = [Scan(scan.signals * (np.arange(6) > 0), covariates=scan.covariates) for scan in cohort.scans[:10]]
    model = ComBat(FunctionalConnectivity(output="vector"))
    assert not model.fit_transform([*dead, *cohort.scans[10:]])[:10, :5].any()
    alive = model.connectivity_.transform(cohort.scans[10:])
    assert_allclose(model.effects_["output"]["mean"][:5], alive.mean(axis=0)[:5])


def test_a_new_site_stays_as_it_is(cohort):
    model = ComBat(FunctionalConnectivity()).fit(cohort.scans)
    new = [Scan(cohort.scans[0].signals, covariates={"site": "elsewhere"})]
    with pytest.warns(CovariateWarning, match="stay as they are: elsewhere"):
        assert_array_equal(model.transform(new), model.connectivity_.transform(new))


def test_keeping_the_target_or_the_site_and_scans_without_sites_are_refused(cohort):
    model = ComBat(FunctionalConnectivity(), keep="age")
    with pytest.raises(ValueError, match="gives y away"):
        model.fit(cohort.scans, [12 * scan.covariates["age"] for scan in cohort.scans])
    with pytest.raises(ValueError, match="keep names the site"):
        model.set_params(keep="site").fit(cohort.scans)
    with pytest.raises(ValueError, match="carry no site"):
        ComBat(FunctionalConnectivity()).fit([scan.signals for scan in cohort.scans])
