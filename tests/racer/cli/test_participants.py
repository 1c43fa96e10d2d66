import asyncio
from contextlib import suppress

import pytest

from protocol.catalog import load_protocol, store_version
from racer.simulated_lab.cohort import Cohort, SimulatedLab
from telemetry.study import StudyStore


class StopError(Exception):
    pass


@pytest.mark.parametrize(
    ("role", "expected_rows"),
    [
        ("practice", ["2000-01-03 P01 screening, under way"]),
        ("baseline", ["2000-01-04 P01 test 1, under way"]),
        ("test", ["2000-01-04 P01 test 1, under way", "2000-01-11 P01 test 2"]),
    ],
)
def test_due_lists_next_visit_only_after_drink_starts_washout(run_cli, tmp_path, role, expected_rows):
    class StoppingLab(SimulatedLab):
        async def drive_lap(self, request):
            if request.role == role:
                raise StopError
            return await super().drive_lap(request)

    crossover = load_protocol("crossover")
    with StudyStore.open_or_create(tmp_path) as study, suppress(StopError):
        store_version(study, crossover)
        study.add_setting("breathalyser", {"unit": "g/l"})
        asyncio.run(StoppingLab(study, Cohort(crossover)).run_subject(0, "P01"))
    assert [" ".join(line.split()) for line in run_cli("due", tmp_path).splitlines()[1:]] == expected_rows
