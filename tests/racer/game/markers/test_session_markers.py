import sys

from racer.game.markers.publisher import TRIGGER_CODES
from telemetry.study import StudyStore

PROTOCOL = 'name = "eeg"\n[[steps]]\nname = "drive"\ndo = "drive"\ntracks = ["detection"]\nminutes = 0.1\n'
SESSION_SCRIPT = """
import asyncio, sys
from pathlib import Path
from protocol.catalog import load_protocol
from protocol.session.enrolment import enrol_participant
from racer.console.controllers import SessionController
from racer.console.ipc_messages import GameConfig
from protocol.session.study_setup import prepare_study
from telemetry.study import StudyStore

async def confirm(form):
    return True

async def main(directory, port):
    with StudyStore.open_or_create(directory / "study") as study:
        version = prepare_study(study, load_protocol(str(directory / "eeg.toml")), dry_run=True)
        config = GameConfig(study.path, "simulated", version.track_sources["detection"], window=False)
        controller = SessionController(study, config._replace(lsl=True, trigger_port=port), confirm, print)
        controller.game.start()
        while controller.game.is_running and not controller.game.is_ready:
            await asyncio.sleep(0.05)
        enrol_participant(controller.repository, "P01")
        await controller.advance("P01")  # its run-up gives the receiver time to join
        controller.game.close()
        controller.game.process.wait()

asyncio.run(main(*map(Path, sys.argv[1:])))
"""


def test_session_drive_reaches_receiver_and_trigger_box(
    run_with_receiver, assert_streamed, trigger_box, tmp_path
):
    (tmp_path / "eeg.toml").write_text(PROTOCOL)
    received = run_with_receiver(sys.executable, "-c", SESSION_SCRIPT, tmp_path, trigger_box.path)
    with StudyStore(tmp_path / "study") as study:
        (lap,) = study.iter_laps()
    assert_streamed(received, lap)
    kinds = [text.split()[0] for (text,) in received["racer-markers"]["values"]]
    assert (kinds[0], kinds[-1]) == ("start", "end")
    assert kinds.count("stimulus") == sum(event.kind == "stimulus" for event in lap.events) > 0
    assert trigger_box.read_bytes()[::2] == [TRIGGER_CODES[kind] for kind in kinds]
