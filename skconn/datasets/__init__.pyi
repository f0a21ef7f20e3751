from .cohort import make_cohort as make_cohort
