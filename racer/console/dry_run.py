"""A dry run: simulated participants, and a clock that can be advanced."""

from dataclasses import replace

from protocol.readings.breathalyser import Breathalyser
from protocol.session.forms import Form, LapRequest
from protocol.session.repository import CLOCK_OFFSET_SETTING, ParticipantRepository
from protocol.session.visit_state import VisitState
from racer.drivers.population import Conditions
from racer.simulated_lab.participant import SIMULATED_BREATHALYSER, SimulatedParticipant


class DryRun:
    def __init__(self, repository: ParticipantRepository) -> None:
        self._repository = repository

    def advance_clock_to(self, time_s: float) -> None:
        """Advance the clock to `time_s`. The offset is stored, since the dispenser's screen shares it."""
        study = self._repository.study
        if (delta_s := time_s - self._repository.clock()) > 0:
            study.add_setting(CLOCK_OFFSET_SETTING, study.get_setting(CLOCK_OFFSET_SETTING, 0.0) + delta_s)

    def prefill_form(self, form: Form, visit: VisitState, device: Breathalyser | None) -> Form:
        answers = self._make_participant(visit).fill_form(form, visit, device or SIMULATED_BREATHALYSER)
        return replace(form, fields=[field._replace(value=answers[field.name]) for field in form.fields])

    def get_driver_parameters(self, request: LapRequest, visit: VisitState) -> tuple[float, ...]:
        participant = self._make_participant(visit)
        return tuple(
            participant.get_driver_parameters(visit, participant.get_bac_g_per_l(visit), request.number)
        )

    def get_responses(self, visit: VisitState) -> list[int]:
        return self._make_participant(visit).get_responses(visit)

    def _make_participant(self, visit: VisitState) -> SimulatedParticipant:
        return SimulatedParticipant(self._repository.seed, visit.allocation.position, Conditions())
