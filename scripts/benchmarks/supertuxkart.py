"""Debian's SuperTuxKart in its profile mode: one kart on snowmountain, offline, effects off."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

CONFIG = """<?xml version="1.0"?>
<stkconfig version="8">
    <enable_internet value="2"/> <!-- not allowed -->
    <Audio sfx_on="false" music_on="false"/>
    <Video max_fps="1000"/>
    <GFX swap_interval_vsync="0" particles-effecs="0"/>
</stkconfig>
"""
EFFECTS = (
    *("glow", "bloom", "light-shaft", "dof", "motion-blur", "mlaa", "ssao", "ibl", "dynamic-lights"),
    *("particles", "animated-characters", "hd-textures", "texture-compression"),
)
RACE = ["--track=snowmountain", "--numkarts=1", "--seed=1", "--no-start-screen"]
WINDOW = ["--windowed", "--screensize=1280x720", *(f"--disable-{name}" for name in EFFECTS)]
WINDOW += ["--shadows=0", "--anisotropic=0"]  # in software, the default filtering alone costs it tenfold
LOADING_S = 4


class ProfileTiming(NamedTuple):
    wall_s: float
    race_s: float


def measure_fps(race_s: int = 15) -> float:
    """Run on the current DISPLAY. Mesa counts buffer swaps, as the profile's "frames" are physics ticks."""
    with tempfile.TemporaryDirectory() as directory:
        hud_variables = {
            "GALLIUM_HUD": "fps",
            "GALLIUM_HUD_PERIOD": "1",
            "GALLIUM_HUD_VISIBLE": "false",
            "GALLIUM_HUD_DUMP_DIR": directory,
        }
        wall_s = _run_profile(*WINDOW, f"--profile-time={race_s}", **hud_variables).wall_s
        fps_samples = [float(rate) for rate in Path(directory, "fps").read_text().split()]
    return statistics.mean(fps_samples[LOADING_S - int(wall_s) : -1])  # neither the loading nor the shutdown


def measure_headless_speedup() -> float:
    """The profile's timer includes loading the track, so a short race is subtracted from a long one."""
    short, long = (_run_profile("--no-graphics", f"--profile-laps={laps}") for laps in (1, 21))
    return (long.race_s - short.race_s) / (long.wall_s - short.wall_s)


def _run_profile(*options: str, **environment: str) -> ProfileTiming:
    program = shutil.which("supertuxkart", path=f"{os.environ['PATH']}:/usr/games")
    if program is None:
        raise SystemExit("This benchmark needs SuperTuxKart: sudo apt-get install supertuxkart")
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "supertuxkart", "config-0.10", "config.xml")
        config.parent.mkdir(parents=True)
        config.write_text(CONFIG)
        home_variables = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), home)
        output = subprocess.run(
            [program, *RACE, *options],
            env=os.environ | home_variables | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        ).stdout
    timing = re.search(r"Number of frames: \d+ time ([\d.]+)", output)
    finish = re.search(r"min ([\d.]+)\s+max", output)
    if not (timing and finish):
        raise SystemExit(f"SuperTuxKart printed no profile. End of its output:\n{output[-2000:]}")
    return ProfileTiming(float(timing[1]), float(finish[1]))
