import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from numba.core import caching

import skconn
from skconn._utils.jit import compiled, inlined, inner


def test_kernels_run_where_no_folder_can_hold_their_cache(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert compiled(lambda x: x + 1)(1) == 2


@inlined
def double(value):
    return 2 * value


@inner
def ends(values):
    return double(values[0]), double(len(values))


def test_inner_kernels_take_each_type_that_they_are_given(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    kernel = compiled(lambda values: ends(values))
    assert kernel(np.array([0.25, 1, 2])) == (0.5, 6)
    assert kernel(np.array([2**60 + 1])) == (2**61 + 2, 2)


def test_a_kernel_is_compiled_once_and_again_when_another_file_changes(tmp_path):
    shutil.copytree(Path(skconn.__file__).parent, tmp_path / "skconn", ignore=shutil.ignore_patterns("__pycache__"))
    numerics, header = tmp_path / "skconn" / "numerics", "from skconn._utils.jit import compiled, inner\n"
    (numerics / "caller.py").write_text(f"{header}from .callee import value\n@compiled\ndef call(): return value()")

    def run(value):
        (numerics / "callee.py").write_text(f"{header}@inner\ndef value(): return {value}")
        command = [sys.executable, "-c", "from skconn.numerics.caller import call; print(call())"]
        environment = os.environ | {"SKCONN_QUIET": "", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), "skconn: compiling caller" in done.stderr

    assert [run(1), run(1), run(20)] == [(1, True), (1, False), (20, True)]
