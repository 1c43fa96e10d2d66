import asyncio
import signal

import pytest

from racer.console.experimenter_app import ExperimenterApp
from tests.racer.console.test_experimenter_app import open_console


def test_crash_log_after_game_segfault_has_stack(tmp_path):
    async def crash_game():
        async with open_console(tmp_path) as driver:
            driver.game.process.send_signal(signal.SIGSEGV)
            await driver.wait_until(lambda: not driver.game.is_running)
            assert "crash.log" in driver.read_panel("wheel")

    asyncio.run(crash_game())
    text = (tmp_path / "crash.log").read_text()
    assert "Segmentation fault" in text and "game_process.py" in text


def test_crash_log_after_game_exception_has_traceback(tmp_path):
    async def start_game():
        async with open_console(tmp_path, track_source=None) as driver:
            assert "TypeError. See" in driver.read_panel("wheel")

    asyncio.run(start_game())
    text = (tmp_path / "crash.log").read_text()
    assert "the game crashed\nTypeError at:" in text and "in parse_track" in text


def test_crash_log_after_console_exception_omits_values(tmp_path, monkeypatch, capfd):
    async def fail(console, subject):
        treatment = console.session.repository.get_visit(subject).allocation.arm
        raise KeyError(treatment)

    async def press_enter():
        async with open_console(tmp_path, "controlled") as driver:
            await driver.enrol("P01")
            driver.type("\n")
            await driver.wait_until(lambda: driver.console.return_code)

    monkeypatch.setattr(ExperimenterApp, "advance", fail)
    with pytest.raises(Exception, match="KeyError"):
        asyncio.run(press_enter())
    text = (tmp_path / "crash.log").read_text() + "".join(capfd.readouterr())
    assert "in fail" in text and "racer crashed: KeyError" in text
    assert "placebo" not in text and "alcohol" not in text
