from pytest import approx

from racer.devices.rig_metrics import FrameLog
from racer.devices.wheel import SteeringAxis
from racer.interfaces.controls import ControlSample, EvdevEvent, InputBatch, InputEvent


def make_batch(counts_by_time, notices=()):
    raw = [
        EvdevEvent(time_us, 0, *event)
        for time_us, x in counts_by_time.items()
        for event in ((3, 0, x), (0, 0, 0))
    ]
    return InputBatch(
        0, [ControlSample(time_us, x / 10, 0, 0) for time_us, x in counts_by_time.items()], raw, list(notices)
    )


def test_frame_log_metrics_match_worked_example():
    frame_log = FrameLog(SteeringAxis(code=0, deg_per_count=0.1))
    frame_log.add_frame(make_batch({0: 0, 2000: 8, 4000: 4}), 10_000)
    frame_log.add_frame(make_batch({}), 20_000)
    frame_log.add_frame(make_batch({}), 30_000)
    frame_log.add_frame(make_batch({100_000: 20, 200_000: 40, 300_000: 60}, [InputEvent(0, "gap")]), 310_000)
    metrics = frame_log.compute_metrics()
    assert metrics.report_rate_hz == 500  # idle gaps are excluded
    assert (metrics.smallest_step_counts, metrics.smallest_step_deg) == (4, approx(0.4))
    assert (metrics.frame_median_ms, metrics.late_frames) == (10, 1)
    assert metrics.delay_median_ms == 10
    assert (metrics.steering_span_deg, metrics.notices) == ((0, 6), {"gap": 1})


def test_frame_log_without_samples_has_no_metrics():
    metrics = FrameLog(SteeringAxis(0, 0.1)).compute_metrics()
    assert {metrics.report_rate_hz, metrics.smallest_step_deg, metrics.delay_median_ms} == {None}
