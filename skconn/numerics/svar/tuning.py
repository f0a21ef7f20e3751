"""The tuned constants of structure learning, each with what it does. All others follow from sizes or from rounding."""

# Pools. More of them see more of what varies between scans, and cost the search as much as more regions do.
MIN_POOLS, MAX_POOLS, POOLED_REGIONS = 16, 48, 1600
MAX_POOL_SCANS = 32  # in larger pools, what varies would be diluted below MIN_SHARE
# Higher moments come from a sample of frames, with this many values in all, within these bounds.
SAMPLED_VALUES, MIN_FRAMES, MAX_FRAMES = 2**20, 5000, 16_000
# Lags join the structure's score where regions that lead others make this share of all that the lags explain.
MIN_LEAD_LAG = 0.02

# Common signals: directions in which the residuals vary this many times more than the graph says.
COMMON_RATIO, DRAFT_COMMON_RATIO = 3.0, 2.0
MIN_SPREAD, MIN_SPREAD_SHARE = 6, 0.12  # over this many regions and this share of them; a narrower one is a hub
MAX_COMMON, REGIONS_PER_COMMON = 8, 10
MIN_COMMON_GAIN, DRAFT_EDGE_PRICE = 0.009, 0.02  # in log variance: what they must gain a region, and an edge's price
# Summed over regions, independent signals have variance 1 a region. Under this, their mean has been regressed out.
REGRESSED_VARIANCE = 0.3

# Prices: the false parents that a region may expect by chance, as if it had at least MIN_TESTS to choose from.
FALSE_EDGES, FALSE_LAGS, MIN_TESTS = 0.02, 0.1, 50
OWN_PAST_CHANCE = 0.3
MIN_SHARE = 0.0016  # of variance that a parent must explain, however many frames there are
SCREENING_DISCOUNT = 0.6  # the share of its price that a candidate may miss
MAX_PARENTS, MAX_SCREENED = 24, 12

# A cohort makes any misfit significant, so its links must also reach a share of the typical link, taken as at most
# MAX_TYPICAL. Measurement noise links the ends of a strong path i - k - j, which adds a share of that path's product.
FLOOR_SHARE, MAX_TYPICAL, PATH_SHARE = 0.25, 0.45, 0.22
DAG_FLOOR, MAX_DAG_FLOOR = 1.5, 0.22  # a factor and a cap on that floor: a DAG would pay for each loop with faint edges
VARYING_CHANCE = 0.001  # a link that varies between pools beyond this chance has no floor

# The search. In single scans skew is too weak to be told from noise, so it always counts enough to settle what
# covariances leave open, and more for each standard error by which it shows.
SKEW_WEIGHT, SKEW_WEIGHT_PER_ERROR = 6.0, 8.0
DECISIVE_PRICES = 3.0  # skew worth this many edges settles a direction before the search starts

# Feedback. The residuals' density has a little skew and kurtosis, as BOLD has. Skew that shows counts for far more than
# its share of the likelihood, since measurement noise biases covariances and leaves third moments alone.
PRIOR_SKEW, SHOWN_SKEW, PRIOR_KURTOSIS = 0.1, 1.5, 0.3
FIRST_L1 = 0.03  # on every weight, in the first fit
ARROW_L1, LINK_L1 = 0.004, 0.3  # in later fits: on a weight at its floor, and, times that floor, on a faint link
# A ridge pulls the two directions of a link towards equal weights. It is slight at first. Without skew it then follows
# the misfit, from MIN_MISFIT up to MAX_MISFIT more: the worse a graph fits, the less covariances say of direction.
FIRST_RIDGE, RIDGE_PER_MISFIT, MIN_MISFIT, MAX_MISFIT = 0.02, 16.0, 0.007, 0.02
EDGE_ERRORS = 3.5  # standard errors that a weight must reach
MIN_INHIBITION = 0.5  # a reverse weight of opposite sign must reach this share; measurement noise gives a third

# Verdicts: the standard errors by which an arrow must beat its reverse, and a one-way arrow a two-way link.
REVERSE_ERRORS, TWO_WAY_ERRORS = 3.0, 2.0
MISFIT_WEIGHT = 2.5  # of the squared correlations that the graph leaves near a link, in the variance of its evidence
OVERALL_MISFIT_WEIGHT = 0.3  # and of the square of the whole graph's misfit
# A graph that fits badly misjudges its inputs too, however strong they are, as the past of a filtered signal is. So a
# weight that covariances estimate errs by at least this share for each unit of misfit.
BIAS_PER_MISFIT = 5.0
MIN_ERROR, MIN_SKEW_ERROR = 0.01, 0.005  # of a residual correlation and coskewness, however many frames there are
# A common cause is suspected where the source's inputs misjudge the link by this share, or where the target's
# residual has under this share of the source's skew.
MAX_DISCORD, MIN_OWN_SKEW = 0.5, 0.25

# Prediction. A sparse graph is a poor summary of a brain, so graphs also carry each region's ridge regression on its
# closest correlates. The graph's weights get the share of their joint prior weight that its arrows are decided.
N_NEIGHBOURS, NEIGHBOUR_RIDGE = 10, 0.7
MIN_TRUST, MAX_TRUST = 0.1, 0.9
