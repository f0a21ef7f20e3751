import os
from pathlib import Path

import pytest
from hypothesis import settings

# Set here, so that plain pytest does the same on every system.
os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", SKCONN_QUIET="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real cohorts and files beside the checkout, which their licences keep out of it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "formats").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder
