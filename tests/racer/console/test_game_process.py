from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import Pipe

import pytest

from protocol.session.forms import LapRequest, ParticipantQuestion
from racer.console import game_process, ipc_messages
from racer.drivers.driver_model import DriverParameters
from racer.interfaces.scene import EstimatePanel
from telemetry.study import StudyStore
from tests.racer.devices.test_keyboard import run_xdotool
from tracks.catalog import load_track

SKYLINE = load_track("skyline").source
PANEL = EstimatePanel("Estimated BAC", "0.52 g/l", "", False, [])


@pytest.fixture
def server_setup(tmp_path):
    console, game_connection = Pipe()
    with StudyStore.open_or_create(tmp_path) as study, ExitStack() as stack, console, game_connection:
        request = LapRequest("P01", study.reserve_lap("P01"), "test", SKYLINE, 0, 0.0)
        config = ipc_messages.GameConfig(tmp_path, "simulated", SKYLINE, window=False, real_time=False)
        yield game_process.GameServer(game_connection, config, stack), console, request, study


@pytest.mark.parametrize("shows_estimate", [False, True])
def test_game_server_sends_estimate_to_console_and_shows_it_only_if_allowed(server_setup, shows_estimate):
    server, console, request, _ = server_setup
    server._game.overlays.insert(0, lambda scene, _: replace(scene, estimate=PANEL))
    server._drive_lap(ipc_messages.StartLap(request, shows_estimate, DriverParameters()))
    assert "0.52 g/l" in console.recv().estimate
    assert server._game.last_scene.estimate == (PANEL if shows_estimate else None)


def test_game_server_warns_of_track_absent_from_training(server_setup, train_model):
    _, _, request, study = server_setup
    config = ipc_messages.GameConfig(
        study.path, "simulated", SKYLINE, window=False, real_time=False, model=train_model()
    )
    console, game_connection = Pipe()
    with ExitStack() as stack, console, game_connection:
        highway_request = request._replace(track_source=load_track("highway").source, minutes=0.1)
        game_process.GameServer(game_connection, config, stack)._drive_lap(
            ipc_messages.StartLap(highway_request, False, DriverParameters())
        )
        assert "On highway, its estimate may be far from the truth" in console.recv().estimate


@pytest.mark.parametrize("console_state", ["closed", "not reading"])
def test_game_server_without_console_finishes_lap(server_setup, monkeypatch, console_state):
    server, console, request, study = server_setup
    monkeypatch.setattr(game_process, "STATUS_INTERVAL_US", 0)
    large_panel = replace(PANEL, value="x" * 10_000)  # fills the pipe early in the lap
    server._game.overlays.insert(0, lambda scene, _: replace(scene, estimate=large_panel))
    if console_state == "closed":
        console.close()
    assert (
        server._drive_lap(ipc_messages.StartLap(request, False, DriverParameters()))
        == ipc_messages.LapEnded()
    )
    assert [lap.complete for lap in study.iter_laps()] == [True]


def test_game_server_draws_question_and_accepts_keyboard_answer(tmp_path, display):
    console, game_connection = Pipe()
    with StudyStore.open_or_create(tmp_path), ExitStack() as stack, console, game_connection:
        server = game_process.GameServer(
            game_connection, ipc_messages.GameConfig(tmp_path, "keyboard", SKYLINE), stack
        )
        show, frames = server._window.show, []

        def confirm_at_last_box(scene):
            if scene.card.choice == 9:
                frames.append(server._window.render_image(scene))
                run_xdotool("keyup Right key Return")
            return show(scene)

        run_xdotool("search --onlyvisible --class .+ windowfocus --sync keydown Right")
        server._window.show, server._is_asking = confirm_at_last_box, True
        question = ParticipantQuestion("", "", "Sleepy?", 1, 9, {})
        assert server._ask_questions(
            ipc_messages.AskQuestions("P01", (question,))
        ) == ipc_messages.QuestionsAnswered([9])
    first_box, last_box = (frames[0].getpixel((x, 358)) for x in (240, 1040))
    assert last_box[0] > 200 > first_box[0]
