import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md", "docs/prediction.md"])
def test_a_pages_code_runs_and_prints(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(blocks), {})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import skconn", {"numba", "torch", "nilearn", "matplotlib"}),
        ("import numpy, skconn; skconn.SVARDagConnectivity().fit_transform(numpy.random.rand(3, 30, 4))", {"torch"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(program, unwanted):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "skconn" in loaded
    assert not unwanted & set(loaded)
