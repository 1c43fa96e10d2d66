"""The colours, text styles and spacing of the head-up display."""

from racer.view.canvas import Canvas, Paint, TextStyle

# There is no green here: nothing may look like approval to drive.
WHITE: Paint = (1, 1, 1, 1)
GREY: Paint = (0.78, 0.8, 0.86, 1)
TRANSLUCENT_WHITE: Paint = (1, 1, 1, 0.12)
AMBER: Paint = (1, 0.74, 0.22, 1)
RED: Paint = (0.84, 0.17, 0.15, 1)
VIOLET: Paint = (0.76, 0.66, 1, 1)
NEAR_BLACK: Paint = (0.08, 0.08, 0.13, 1)
PANEL_BACKGROUND: Paint = (0.07, 0.07, 0.12, 0.8)

LABEL, SMALL = TextStyle(17, GREY), TextStyle(14, GREY)
VALUE, SPEED = TextStyle(34, WHITE, bold=True), TextStyle(50, WHITE, bold=True)
TAG, STATE = TextStyle(14, NEAR_BLACK, bold=True), TextStyle(16, WHITE, bold=True)
BANNER, MESSAGE = TextStyle(76, WHITE, bold=True), TextStyle(23, WHITE)

MARGIN, PADDING, RADIUS = 20, 16, 12


def draw_progress_bar(canvas: Canvas, left: float, top: float, width: float, fraction: float) -> None:
    canvas.draw_panel(left, top, width, 5, TRANSLUCENT_WHITE, 2)
    if (filled_width := round(width * min(fraction, 1))) > 0:
        canvas.draw_panel(left, top, filled_width, 5, GREY, 2)
