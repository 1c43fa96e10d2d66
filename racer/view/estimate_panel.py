"""The layout of the live estimate panel."""

import math

from racer.interfaces.scene import EstimatePanel, EstimateScale
from racer.view.canvas import CENTRE, Canvas, Paint, TextStyle
from racer.view.hud_theme import (
    AMBER,
    GREY,
    LABEL,
    MARGIN,
    NEAR_BLACK,
    PADDING,
    RADIUS,
    RED,
    SMALL,
    STATE,
    TRANSLUCENT_WHITE,
    VALUE,
    VIOLET,
    WHITE,
    draw_progress_bar,
)

ESTIMATE_WIDTH, TEXT_HEIGHT, SCALE_HEIGHT, NOTE_HEIGHT = 300, 108, 62, 19
BAND_HEIGHT, OPEN_END_WIDTH, LABEL_SIZE, LABEL_GAP = 18, 20, 12, 30
BAND: Paint = (0.42, 0.6, 0.9, 1)


def draw_estimate(canvas: Canvas, panel: EstimatePanel) -> None:
    width = ESTIMATE_WIDTH - 2 * PADDING
    left = canvas.width - MARGIN - PADDING - width
    notes = [line for note in panel.notes for line in canvas.wrap(note, SMALL, width)]
    notes_top = TEXT_HEIGHT + (SCALE_HEIGHT if panel.scale else 0)
    height = notes_top + NOTE_HEIGHT * len(notes) + PADDING
    # opaque, or grass tints it
    canvas.draw_panel(left - PADDING, MARGIN, ESTIMATE_WIDTH, height, NEAR_BLACK, RADIUS)
    canvas.draw_text(left, MARGIN + 28, panel.title, canvas.scale_to_width(panel.title, LABEL, width))
    canvas.draw_text(left, MARGIN + 66, panel.value, canvas.scale_to_width(panel.value, VALUE, width))
    if panel.alert:
        state = canvas.scale_to_width(panel.state, STATE, width - 20)
        canvas.draw_panel(left, MARGIN + 78, canvas.measure(panel.state, state) + 20, 27, RED, 7)
        canvas.draw_text(left + 10, MARGIN + 97, panel.state, state)
    elif panel.state:
        canvas.draw_text(left, MARGIN + 97, panel.state, canvas.scale_to_width(panel.state, LABEL, width))
    if panel.warmup_fraction < 1:
        draw_progress_bar(canvas, left, MARGIN + 88, width, panel.warmup_fraction)
    if panel.scale:
        _draw_scale(canvas, panel.scale, left, MARGIN + TEXT_HEIGHT + 22, width)
    for row, note in enumerate(notes, 1):
        canvas.draw_text(
            left, MARGIN + notes_top + NOTE_HEIGHT * row, note, canvas.scale_to_width(note, SMALL, width)
        )


def _draw_scale(canvas: Canvas, scale: EstimateScale, left: float, top: float, full_width: float) -> None:
    """Reserve OPEN_END_WIDTH beyond each end of `scale`, for an unbounded interval."""
    start, width = left + OPEN_END_WIDTH, full_width - 2 * OPEN_END_WIDTH
    label_baseline = top + BAND_HEIGHT + 16

    def to_x(position: float) -> float:
        return round(min(max(start + width * position, left + 6), left + full_width - 6))

    def draw_tick(position: float, thickness: float, paint: Paint) -> None:
        canvas.draw_panel(to_x(position) - thickness / 2, top - 3, thickness, BAND_HEIGHT + 6, paint)

    canvas.draw_panel(start, top, width, BAND_HEIGHT, TRANSLUCENT_WHITE)
    if scale.band:
        low, high = (to_x(min(max(position, 0), 1)) for position in scale.band)
        canvas.draw_panel(low, top, high - low, BAND_HEIGHT, BAND)
        for position, edge, direction in zip(scale.band, (low, high), (-1, 1), strict=True):
            if math.isinf(position):
                _draw_open_end(canvas, edge, top, direction)
    if scale.limit:
        draw_tick(scale.limit.position, 2, AMBER)
        canvas.draw_text(
            to_x(scale.limit.position),
            label_baseline,
            scale.limit.label,
            TextStyle(LABEL_SIZE, AMBER),
            CENTRE,
        )
    for position, label in scale.ends:
        if not scale.limit or abs(to_x(position) - to_x(scale.limit.position)) > LABEL_GAP:
            canvas.draw_text(to_x(position), label_baseline, label, TextStyle(LABEL_SIZE, GREY), CENTRE)
    if scale.truth:
        draw_tick(scale.truth.position, 2, VIOLET)
        canvas.draw_text(
            to_x(scale.truth.position), top - 7, scale.truth.label, TextStyle(LABEL_SIZE, VIOLET), CENTRE
        )
    if scale.pointer is not None:
        draw_tick(scale.pointer, 4, WHITE)


def _draw_open_end(canvas: Canvas, edge: float, top: float, direction: int) -> None:
    """Draw two chevrons that point off the scale in `direction`."""
    heights = [top + 1, top + BAND_HEIGHT / 2, top + BAND_HEIGHT - 1]
    for gap in (3, 11):
        canvas.draw_line([edge + direction * (gap + offset) for offset in (0, 7, 0)], heights, 2.5, BAND)
