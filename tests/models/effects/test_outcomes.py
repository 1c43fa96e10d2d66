from dataclasses import replace

from models.effects.outcomes import list_default_measures
from telemetry.measures import MEASURES


def test_default_measures_are_few_and_include_task_and_user_defined_measures(monkeypatch):
    user_measure = replace(MEASURES["sdlp_m"], name="wobble", group="mine", compute=lambda window: 0.0)
    monkeypatch.setitem(MEASURES, "wobble", user_measure)
    default_measures = list_default_measures()
    assert {"sdlp_m", "speed_sd_mps", "following_delay_s", "wobble"} <= set(default_measures) and len(
        default_measures
    ) < 30
