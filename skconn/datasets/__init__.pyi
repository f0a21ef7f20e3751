from .abide import fetch_abide as fetch_abide
from .cohort import make_cohort as make_cohort
