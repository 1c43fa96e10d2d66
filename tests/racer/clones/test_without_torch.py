import shlex
import subprocess
import sys

import pytest

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from racer.cli.main import main; main()"


def run_without_torch(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    "command",
    [
        "train study --out clone",
        "drive clone",
        "experiment study --out out",
        "choose s --subject A --among out",
        "",
    ],
)
def test_clone_command_without_torch_prints_install_hint(command):
    result = run_without_torch("clone", *command.split())
    assert result.returncode != 0
    assert f"{shlex.quote(sys.executable)} -m pip install 'racer[clone]'" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_play_without_torch_records_lap(tmp_path):
    result = run_without_torch(
        "play", "--headless", "--driver", "sim", "--study", tmp_path / "study", "--subject", "S01"
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "study/laps/S01/S01-001.xml").exists()
