import re
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from racer import load_model

REPOSITORY = Path(__file__).parents[1]
README = REPOSITORY / "README.md"


def test_readme_commands_succeed(executable_path, display, tmp_path):
    lines = re.findall(r"^scripts/run (\w.*)", README.read_text(), re.MULTILINE)
    for line in lines:
        arguments = shlex.split(line.replace("--seconds 30", "--seconds 12"))  # the game runs in real time
        subprocess.run([executable_path, *arguments], cwd=tmp_path, check=True)
    assert len(lines) >= 5 and load_model(tmp_path / "model.net").has_skill
    assert (tmp_path / "report/report.html").exists() and list(tmp_path.glob("racer-laps/laps/*/*.xml"))


def test_demo_without_display_prints_summary_and_saves_screenshot(executable_path, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    text = subprocess.run(
        [executable_path, "demo"], cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert "EXAGGERATED" in text and "SIMULATED" in text and len(text.splitlines()) < 8
    assert load_model(tmp_path / "racer-demo/model.net").has_skill
    assert Image.open(tmp_path / "racer-demo/screenshot.png").size == (1280, 720)


@pytest.mark.parametrize("page", [README, *sorted(REPOSITORY.glob("docs/*.md"))], ids=lambda page: page.name)
def test_documentation_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
