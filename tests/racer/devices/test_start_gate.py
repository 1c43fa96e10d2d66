import numpy as np
import pytest

from racer.devices.start_gate import STEADY_US, StartGate
from racer.interfaces.controls import ButtonEvent, ControlSample, InputBatch, InputEvent

SECOND_US = 1_000_000
PEDAL_TAP = [ControlSample(0, 2, 0, 0), ControlSample(100, 2, 0.6, 0), ControlSample(200, 3, 0, 0)]


class StubWheel:
    send_count = 0

    def send_settings(self):
        self.send_count += 1


def make_sweep(start_us, pedal):
    """Return samples of a 5 s sweep: right, left and back to the centre."""
    times_s = np.arange(0, 5, 0.002)
    angles_deg = np.interp(times_s, [0, 1.25, 3.75, 5], [0, 450, -450, 0])
    return [
        ControlSample(start_us + round(t * SECOND_US), deg, pedal(t), 0)
        for t, deg in zip(times_s, angles_deg, strict=True)
    ]


def test_start_gate_pedal_tap_opens_with_latest_sample_and_resends_settings():
    gate = StartGate(wheel := StubWheel())
    assert gate.filter_batch(InputBatch(STEADY_US + 100, PEDAL_TAP)).samples == []
    assert gate.filter_batch(InputBatch(SECOND_US)).samples == [(STEADY_US + 100, 3, 0, 0)]
    later = [ControlSample(SECOND_US, 400, 0, 0), ControlSample(SECOND_US + 1, 0, 1, 0)]
    assert gate.filter_batch(InputBatch(9 * SECOND_US, later)).samples == later
    assert wheel.send_count == 1


@pytest.mark.parametrize(
    "pedal",
    [lambda t: 0, lambda t: 1, lambda t: float(2.45 < t < 2.55)],
    ids=["released", "always_pressed", "tapped_at_centre"],
)
def test_start_gate_sweep_stays_closed_and_drops_clipped_event(pedal):
    gate = StartGate(wheel := StubWheel())
    batch = gate.filter_batch(
        InputBatch(60 * SECOND_US, make_sweep(0, pedal), events=[InputEvent(SECOND_US, "clipped")])
    )
    assert (batch.samples, batch.events, wheel.send_count) == ([], [], 0)


def test_start_gate_press_during_sweep_opens_after_sweep():
    (first,) = (
        StartGate(StubWheel())
        .filter_batch(InputBatch(60 * SECOND_US, make_sweep(0, lambda t: float(t > 1))))
        .samples
    )
    assert first.time_us > 5 * SECOND_US


def test_start_gate_stuck_brake_does_not_block_start():
    stuck = [report._replace(brake=0.5) for report in PEDAL_TAP]
    assert StartGate(StubWheel()).filter_batch(InputBatch(SECOND_US, stuck[:1])).samples == []
    assert len(StartGate(StubWheel()).filter_batch(InputBatch(SECOND_US, stuck)).samples) == 1


def test_start_gate_unplug_closes_gate_but_passes_presses():
    gate = StartGate(wheel := StubWheel())
    gate.filter_batch(InputBatch(SECOND_US, PEDAL_TAP))
    notices = [InputEvent(SECOND_US, "unplugged"), InputEvent(2 * SECOND_US, "replugged")]
    presses = [ButtonEvent(3 * SECOND_US, True)]
    batch = gate.filter_batch(
        InputBatch(
            9 * SECOND_US, make_sweep(3 * SECOND_US, lambda t: 1), events=notices, button_events=presses
        )
    )
    assert (batch.samples, batch.events, batch.button_events) == ([], notices, presses)
    second_tap = [report._replace(time_us=report.time_us + 9 * SECOND_US) for report in PEDAL_TAP]
    assert len(gate.filter_batch(InputBatch(10 * SECOND_US, second_tap)).samples) == 1
    assert wheel.send_count == 2
