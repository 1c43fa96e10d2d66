import pytest

from protocol.design.translation import Language
from protocol.session.forms import ParticipantQuestion
from racer.console.questionnaire_input import QuestionnaireInput
from racer.interfaces.controls import ButtonEvent, ControlSample, InputBatch

NINE_POINT_QUESTION = ParticipantQuestion("", "", "Sleepy?", 1, 9, {})
ANALOGUE_QUESTION = ParticipantQuestion("", "", "Drunk?", 0, 100, {}, is_line=True)


class FakeControls:
    def __init__(self, *questions, is_keyboard=False):
        self.questionnaire = QuestionnaireInput(
            questions, Language(), is_keyboard=is_keyboard, steering_deg=0.0
        )
        self._now_us = 0
        self.apply_input(0)

    def apply_input(self, steering_deg, seconds=1.0, throttle=0.0, press=False):
        self._now_us += round(seconds * 1e6)
        button_events = [ButtonEvent(self._now_us, True)] if press else []
        self.questionnaire.process_batch(
            InputBatch(
                self._now_us,
                [ControlSample(self._now_us, steering_deg, throttle, 0)],
                button_events=button_events,
            )
        )


@pytest.mark.parametrize(
    ("steering_deg", "expected"), [(-200, [1, 0]), (-5, [5, 47]), (45, [7, 75]), (90, [9, 100])]
)
def test_questionnaire_input_maps_wheel_angle_to_value(steering_deg, expected):
    controls = FakeControls(NINE_POINT_QUESTION, ANALOGUE_QUESTION)
    controls.apply_input(steering_deg, press=True)
    controls.apply_input(20)
    controls.apply_input(steering_deg, throttle=1)
    assert controls.questionnaire.values == expected and controls.questionnaire.is_complete


def test_questionnaire_input_ignores_press_before_movement_and_double_press():
    controls = FakeControls(NINE_POINT_QUESTION, NINE_POINT_QUESTION)
    controls.apply_input(0, press=True)
    assert controls.questionnaire.make_card().choice is None
    controls.apply_input(45, press=True)
    controls.apply_input(60, 0.2, press=True)
    assert controls.questionnaire.values == [7]


def test_questionnaire_input_with_held_pedal_confirms_once():
    controls = FakeControls(NINE_POINT_QUESTION, NINE_POINT_QUESTION)
    for steering_deg in (45, -45, 45):
        controls.apply_input(steering_deg, throttle=1)
    assert controls.questionnaire.values == [7]


def test_questionnaire_input_with_keyboard_keeps_position_after_release():
    controls = FakeControls(ANALOGUE_QUESTION, is_keyboard=True)
    controls.apply_input(60, 1)
    controls.apply_input(0, press=True)
    assert controls.questionnaire.values == [80]
