from .runs import join_runs as join_runs
from .runs import restore_censored_frames as restore_censored_frames
from .writing import atomic_write as atomic_write
from .writing import write_table as write_table
