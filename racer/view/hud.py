"""The layout of the head-up display. It stays at the edges of the screen, away from the road."""

import math

import numpy as np

from racer.interfaces.scene import Scene
from racer.view.canvas import CENTRE, RIGHT, Canvas
from racer.view.dashboard import SPEED_READOUT, draw_light, draw_speedometer
from racer.view.estimate_panel import draw_estimate
from racer.view.hud_theme import (
    AMBER,
    BANNER,
    LABEL,
    MARGIN,
    MESSAGE,
    PADDING,
    PANEL_BACKGROUND,
    RADIUS,
    SMALL,
    SPEED,
    TAG,
    VALUE,
    WHITE,
    draw_progress_bar,
)
from racer.view.question_panel import draw_question

MESSAGE_WIDTH = 640
MAX_TRACE_POINTS = 240


def draw_hud(canvas: Canvas, scene: Scene) -> None:
    if scene.card:
        draw_question(canvas, scene.card)
        return
    _draw_lap_panel(canvas, scene)
    if scene.track.definition.vehicle == "car":
        draw_speedometer(canvas, scene)
    else:
        _draw_speed_panel(canvas, scene)
    if scene.track.definition.stimulus:
        draw_light(canvas, is_on=scene.stimulus)
    if len(scene.steering_trace_deg):
        _draw_steering_trace(canvas, scene)
    if scene.estimate:
        draw_estimate(canvas, scene.estimate)
    if scene.banner or scene.message:
        # A car task's instructions refer to the light and the lead car, so they must not cover them.
        is_above_horizon = scene.track.definition.vehicle == "car" and not scene.estimate
        _draw_message_panel(canvas, scene.banner, scene.message, 50 if is_above_horizon else 290)


def cache_digit_glyphs(canvas: Canvas) -> None:
    """Rasterise the digits into the atlas in advance, instead of on first use during a lap."""
    for style in (SMALL, LABEL, VALUE, SPEED, BANNER, SPEED_READOUT):
        canvas.measure("0123456789.:", style)


def format_lap_time(time_s: float) -> str:
    minutes, tenths = divmod(int(max(time_s, 0) * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _draw_lap_panel(canvas: Canvas, scene: Scene) -> None:
    time_text = format_lap_time(scene.lap_time_s) if "stopwatch" in scene.shows else ""
    label = canvas.scale_to_width(scene.lap_label, LABEL, 400)
    width = max(140, canvas.measure(scene.lap_label, label), canvas.measure(time_text, VALUE))
    left, bottom = MARGIN + PADDING, MARGIN + (66 if time_text else 28)
    height = bottom - MARGIN + (30 if "progress" in scene.shows else 16)
    if scene.lap_label or scene.shows:
        canvas.draw_panel(MARGIN, MARGIN, width + 2 * PADDING, height, PANEL_BACKGROUND, RADIUS)
    canvas.draw_text(left, MARGIN + 28, scene.lap_label, label)
    canvas.draw_text(left, bottom, time_text, VALUE)
    if "progress" in scene.shows:
        draw_progress_bar(canvas, left, bottom + 12, width, _compute_progress(scene))
    for row, tag in enumerate(scene.tags):
        top = MARGIN + height + 8 + 32 * row
        canvas.draw_panel(MARGIN, top, canvas.measure(tag, TAG) + 22, 26, AMBER, 7)
        canvas.draw_text(MARGIN + 11, top + 18, tag, TAG)


def _compute_progress(scene: Scene) -> float:
    if scene.ends_at_s:
        return scene.lap_time_s / scene.ends_at_s
    return scene.pose.distance_m / scene.track.length_m


def _draw_speed_panel(canvas: Canvas, scene: Scene) -> None:
    left, top = canvas.width - MARGIN - 190, canvas.height - MARGIN - 84
    canvas.draw_panel(left, top, 190, 84, PANEL_BACKGROUND, RADIUS)
    canvas.draw_text(left + 122, top + 54, f"{abs(scene.speed_mps) * 3.6:.0f}", SPEED, RIGHT)
    canvas.draw_text(left + 130, top + 54, "km/h", LABEL)
    draw_progress_bar(canvas, left + PADDING, top + 66, 190 - 2 * PADDING, scene.throttle)


def _draw_steering_trace(canvas: Canvas, scene: Scene) -> None:
    width, height, top = 300, 76, canvas.height - MARGIN - 124
    left, middle = MARGIN + PADDING, top + 36 + height / 2
    trace_deg = np.asarray(scene.steering_trace_deg, float)
    limit_deg = 15 * 2 ** math.ceil(math.log2(np.nanmax(np.abs(trace_deg), initial=15) / 15))
    canvas.draw_panel(MARGIN, top, width + 2 * PADDING, 124, PANEL_BACKGROUND, RADIUS)
    canvas.draw_text(left, top + 24, f"Steering {round(scene.steering_deg):+d}°", SMALL)
    canvas.draw_text(left + width, top + 24, f"±{limit_deg}°, right is up", SMALL, RIGHT)
    canvas.draw_panel(left, middle, width, 1, (1, 1, 1, 0.3))
    sample_indices = (
        np.linspace(0, len(trace_deg) - 1, min(len(trace_deg), MAX_TRACE_POINTS)).round().astype(int)
    )
    x = np.linspace(left, left + width, len(sample_indices))
    canvas.draw_line(x, middle - trace_deg[sample_indices] / limit_deg * height / 2, 2, WHITE)


def _draw_message_panel(canvas: Canvas, banner: str, message: str, wide_top: float) -> None:
    centre = canvas.width / 2
    heading = canvas.scale_to_width(banner, BANNER._replace(size=48) if message else BANNER, MESSAGE_WIDTH)
    banner_height = heading.size * 1.1 if banner else 0
    style = MESSAGE
    while True:  # long instructions shrink until they fit
        lines = canvas.wrap(message, style, MESSAGE_WIDTH)
        height = banner_height + 1.4 * style.size * len(lines) + 44
        if height < canvas.height - 2 * MARGIN or style.size <= 10:
            break
        style = style._replace(size=style.size - 1)
    widths = [canvas.measure(banner, heading), *(canvas.measure(line, style) for line in lines)]
    width = max(min(max(widths), MESSAGE_WIDTH) + 64, height if not lines else 0)
    # Above the road if it is only a banner; clear of the corner panels if it is wide.
    top = max(MARGIN, min(wide_top, canvas.height - MARGIN - height)) if width > 440 else 90
    canvas.draw_panel(centre - width / 2, top, width, height, (*PANEL_BACKGROUND[:3], 0.88), 18)
    canvas.draw_text(centre, top + 22 + heading.size * 0.91 - 8 * bool(lines), banner, heading, CENTRE)
    for row, line in enumerate(lines):
        baseline = top + 22 + banner_height + style.size * (1.05 + 1.4 * row)
        canvas.draw_text(centre, baseline, line, canvas.scale_to_width(line, style, MESSAGE_WIDTH), CENTRE)
