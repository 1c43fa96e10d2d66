"""Real numba, on a minimal source tree that holds a copy of `telemetry/jit.py`."""

import os
import shutil
import subprocess
import sys

import pytest

from telemetry import jit

FILES = {
    "telemetry/__init__.py": "",
    "models/__init__.py": "",
    "models/limits.py": "TOP = 100\n",
    "models/physics.py": "from numba import njit\nfrom models.limits import TOP\n"
    "@njit\ndef step(x):\n    return x + TOP\n",
    "models/lap.py": "from telemetry.jit import compile_cached\nfrom models.physics import step\n"
    "@compile_cached()\ndef drive(x):\n    return step(x)\n",
}
DRIVE = "from models.lap import drive; print(drive(1), 'cached' if drive.stats.cache_hits else 'compiled')"


@pytest.fixture
def source_root(tmp_path):
    for name, source in FILES.items():
        (path := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    shutil.copy(jit.__file__, tmp_path / "source/telemetry")
    return tmp_path / "source"


@pytest.fixture
def read_only_root(source_root):
    for package in ("models", "telemetry"):
        (source_root / package / "__pycache__").touch()  # root may write anywhere, but not under a file
    return source_root


def run_python(source_root, code=DRIVE, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | variables
    return subprocess.check_output(
        [sys.executable, "-B", "-c", code], cwd=source_root, env=env, text=True
    ).strip()


def replace_in_file(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_edit_to_callee_or_constant_recompiles_and_deletes_stale_cache(source_root):
    assert [run_python(source_root), run_python(source_root)] == ["101 compiled", "101 cached"]
    replace_in_file(source_root / "models/physics.py", "x + TOP", "x - TOP")
    assert run_python(source_root) == "-99 compiled"
    replace_in_file(source_root / "models/limits.py", "100", "200")
    assert run_python(source_root) == "-199 compiled"
    assert len(list(source_root.glob("telemetry/__pycache__/numba/*"))) == 1


def test_read_only_install_uses_user_cache(read_only_root, tmp_path):
    outputs = [run_python(read_only_root, XDG_CACHE_HOME=str(tmp_path / "cache")) for _ in range(2)]
    assert outputs == ["101 compiled", "101 cached"]


def test_compiled_code_runs_without_a_writable_cache(read_only_root, tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), os.devnull)
    assert run_python(read_only_root, TMPDIR=str(temporary_directory), **variables) == "101 compiled"
    assert list(temporary_directory.iterdir()) == []


def test_numba_cache_dir_is_used_and_left_unchanged(source_root, tmp_path):
    code = f"{DRIVE}; import numba; print(numba.config.CACHE_DIR)"
    output = run_python(source_root, code, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert output == f"101 compiled\n{tmp_path / 'cache'}"
    assert len(list(tmp_path.glob("cache/**/*.nbi"))) == 1
