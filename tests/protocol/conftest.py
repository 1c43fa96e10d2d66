import asyncio
import time
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest

from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol, store_version
from protocol.readings.breathalyser import Breathalyser
from protocol.session.amendment import amend_protocol
from protocol.session.breath_samples import record_breath_sample
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.enrolment import enrol_participant
from protocol.session.forms import submit_with_override
from protocol.session.repository import ParticipantRepository
from protocol.session.restart import RestartGuard
from protocol.session.runner import StepRunner
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.study import StudyStore
from tests.protocol.overrides import call_with_override

NOON_S = datetime(2027, 3, 4, 12, tzinfo=UTC).timestamp()
YEAR_S = 365 * 86400
DEFAULT_ANSWERS = {"passed": "yes", "sex": "male", "age": "30", "height": "180", "weight": "80", "note": ""}
DEFAULT_ANSWERS |= {"is_missing": "no", "last_sip": ""}


class FakeSessionFrontend:
    """A `SessionFrontend` that submits the answers a test sets, on a clock that the test advances."""

    def __init__(self, study, version):
        self.study, self.now_s = study, NOON_S
        self.answers, self.lap_times_s = {}, []
        self.forms, self.messages, self.questions = [], [], []
        store_version(study, version, seed=0)
        study.add_setting("breathalyser", asdict(Breathalyser("g/l")))
        study.add_setting("timezone", "UTC")
        self.repository = ParticipantRepository(study, lambda: self.now_s)
        enrol_participant(self.repository, "P01")

    @property
    def visit(self):
        return self.repository.get_visit("P01")

    def advance_clock(self, minutes):
        self.now_s += 60 * minutes

    def record_samples(self, *values, reason="", subject="P01"):
        for value in values:
            self.now_s += 20
            call_with_override(reason, record_breath_sample, self.repository, subject, str(value))

    def amend(self, version):
        """Amend the protocol to `version`, and return the preview text."""
        previews = []
        self.now_s += 20
        amend_protocol(self.repository, version, "the ethics board", previews.append)
        return "".join(previews)

    def restart(self):
        self.now_s += 20
        self.repository = ParticipantRepository(self.study, lambda: self.now_s)
        RestartGuard(self.repository).detect_restart()
        self.now_s += 20

    def predict_reading(self, subject="P01"):
        expected = self.repository.get_visit(subject).expected_bac
        return f"{expected.predict_g_per_l(self.now_s) if expected else 0:.2f}"

    def run_next_step(self, subject="P01", **answers):
        self.answers |= answers
        asyncio.run(StepRunner(self.repository, self).run_next_step(subject))

    def run_until(self, key=None, subject="P01"):
        while (visit := self.repository.get_visit(subject)).task and not visit.task.key.startswith(
            key or "\0"
        ):
            self.now_s = max(self.now_s, visit.timer_s or 0)
            if visit.plan.blinding.dispenser and visit.is_dose_sheet_due:
                show_dose_sheet(self.repository, subject)
            if not visit.schedule_position.due_s:
                self.run_next_step(subject)

    async def submit_form(self, form):
        self.now_s += 20
        self.forms.append(form)
        answers = (
            DEFAULT_ANSWERS
            | {"age": str(30 + self.repository.list_subjects().index(form.subject))}
            | {"value": self.predict_reading(form.subject), "how": "wheel"}
            | self.answers
        )
        values = {field.name: answers.get(field.name, "1") for field in form.fields}
        submit_with_override(form, values, answers.get("reason", ""))
        return True

    async def drive_lap(self, request):
        duration_s = self.lap_times_s.pop(0) if self.lap_times_s else round(60 * (request.minutes or 1))
        started, device = datetime.fromtimestamp(request.started_s, UTC), Device("wheel", "test")
        info = LapInfo(
            request.subject,
            request.number,
            request.role,
            "person",
            device,
            TrackInfo("road"),
            started,
            0,
            1.0,
        )
        lap = Lap(info, {"steering_deg": np.zeros(duration_s)})
        self.study.save_lap(lap)
        self.now_s += duration_s
        return lap

    async def ask_questions(self, subject, questions):
        self.questions += questions
        return [question.lowest for question in questions]

    def show_message(self, banner, message):
        self.messages.append(message)


@pytest.fixture
def edit_protocol(tmp_path):
    """Return a function that loads a built-in protocol after applying (old, new) text replacements."""

    def edit(*changes, name="paper"):
        source = BUILT_IN_PROTOCOLS[name].read_text()
        for old, new in changes:
            assert old in source
            source = source.replace(old, new, 1)
        (tmp_path / "edited.toml").write_text(source)
        return load_protocol(str(tmp_path / "edited.toml"))

    return edit


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 20 * YEAR_S)  # past every date in a test
    with StudyStore.open_or_create(tmp_path / "study") as store:
        store.db.execute("PRAGMA synchronous = OFF")
        yield store


@pytest.fixture
def start_session(study, edit_protocol):
    return lambda *changes, name="paper": FakeSessionFrontend(study, edit_protocol(*changes, name=name))


@pytest.fixture
def session(start_session):
    return start_session()
