"""Questionnaire input: the wheel selects a value, and a button or the accelerator confirms it."""

from protocol.design.translation import Language, format_phrase
from protocol.session.forms import ParticipantQuestion
from racer.interfaces.controls import InputBatch
from racer.interfaces.scene import QuestionCard

SPAN_DEG = 180.0  # from one end of the scale to the other
MOVEMENT_THRESHOLD_DEG = 4.0
KEYBOARD_FRACTION_PER_DEG_S = 0.005  # keyboard steering self-centres, so it sets a rate, not a position
PRESS_THRESHOLD, RELEASE_THRESHOLD = 0.5, 0.1  # fractions of the accelerator's travel
DEBOUNCE_US = 600_000  # so that a double press does not answer the next item too


class QuestionnaireInput:
    def __init__(
        self,
        questions: tuple[ParticipantQuestion, ...],
        translate: Language,
        *,
        is_keyboard: bool,
        steering_deg: float | None,
    ) -> None:
        self.values: list[int] = []
        self._questions, self._translate, self._is_keyboard = questions, translate, is_keyboard
        self._steering_deg, self._is_pedal_down = steering_deg, True
        self._now_us: int | None = None
        self._start_question()

    @property
    def is_complete(self) -> bool:
        return len(self.values) == len(self._questions)

    def _start_question(self) -> None:
        self._fraction: float | None = None  # position on the scale, from 0 to 1
        self._initial_deg, self._shown_us = self._steering_deg, self._now_us

    def process_batch(self, batch: InputBatch) -> None:
        elapsed_s, self._now_us = (batch.until_us - (self._now_us or batch.until_us)) / 1e6, batch.until_us
        self._shown_us = self._shown_us or batch.until_us
        is_confirmed = any(event.is_down for event in batch.button_events)
        for sample in batch.samples:
            self._steering_deg = sample.steering_deg
            is_confirmed |= sample.throttle > PRESS_THRESHOLD and not self._is_pedal_down
            self._is_pedal_down = sample.throttle > (
                RELEASE_THRESHOLD if self._is_pedal_down else PRESS_THRESHOLD
            )
        self._update_fraction(elapsed_s)
        if is_confirmed and self._choice is not None and batch.until_us - self._shown_us >= DEBOUNCE_US:
            self.values.append(self._choice)
            self._start_question()

    def _update_fraction(self, elapsed_s: float) -> None:
        if (angle_deg := self._steering_deg) is None:
            return
        self._initial_deg = angle_deg if self._initial_deg is None else self._initial_deg
        if self._fraction is None and abs(angle_deg - self._initial_deg) < MOVEMENT_THRESHOLD_DEG:
            return
        if self._is_keyboard:
            fraction = (
                0.5 if self._fraction is None else self._fraction
            ) + KEYBOARD_FRACTION_PER_DEG_S * angle_deg * elapsed_s
        else:
            fraction = 0.5 + angle_deg / SPAN_DEG
        self._fraction = min(max(fraction, 0.0), 1.0)

    @property
    def _choice(self) -> int | None:
        """The selected value, or None. Each value has an equal fraction of `SPAN_DEG`."""
        if self._fraction is None:
            return None
        question = self._questions[len(self.values)]
        return min(
            question.lowest + int(self._fraction * (question.highest - question.lowest + 1)), question.highest
        )

    def make_card(self) -> QuestionCard:
        question, translate = self._questions[len(self.values)], self._translate
        if self._steering_deg is None:
            hint = translate(format_phrase("Centre the wheel and press a pedal to start."))
        else:
            hint = translate(
                format_phrase("Turn the wheel to choose, then press a button or the accelerator.")
            )
        counter = f"({len(self.values) + 1}/{len(self._questions)})" if len(self._questions) > 1 else ""
        heading = f"{question.instructions or question.title} {counter}".strip()
        scale = (question.lowest, question.highest, question.anchors)
        return QuestionCard(
            heading, question.item, *scale, question.is_line, question.has_numbers, self._choice, hint
        )
