"""The layout of a question that the participant answers with the wheel."""

from racer.interfaces.scene import QuestionCard
from racer.view.canvas import CENTRE, LEFT, RIGHT, Canvas, TextStyle
from racer.view.hud_theme import AMBER, GREY, NEAR_BLACK, TRANSLUCENT_WHITE, WHITE

WIDTH = 900
HEADING, ITEM, HINT = TextStyle(22, GREY), TextStyle(36, WHITE, bold=True), TextStyle(19, GREY)
ANCHOR = TextStyle(22, WHITE)
SELECTED = TextStyle(26, AMBER, bold=True)
NUMBER = TextStyle(26, WHITE, bold=True)
MAX_BOX_COUNT = 12  # more values than this are shown on a line
BOX_HEIGHT, GAP = 64, 8


def draw_question(canvas: Canvas, card: QuestionCard) -> None:
    centre, middle, width = canvas.width / 2, canvas.height / 2, min(WIDTH, canvas.width - 40)
    canvas.draw_panel(0, 0, canvas.width, canvas.height, NEAR_BLACK)
    _draw_paragraph(canvas, card.heading, HEADING, middle - 230, width)
    _draw_paragraph(canvas, card.item, ITEM, middle - 140, width)
    left, value_count = centre - width / 2, card.highest - card.lowest + 1
    if card.is_line or value_count > MAX_BOX_COUNT:
        _draw_slider(canvas, card, left, middle + 20, width)
    else:
        _draw_boxes(canvas, card, left, middle - 10, width)
    if card.has_numbers:
        for value, x, align in ((card.lowest, left, LEFT), (card.highest, left + width, RIGHT)):
            text = card.anchors.get(value, "")
            for row, line in enumerate(canvas.wrap(text, ANCHOR, 0.4 * width)):
                canvas.draw_text(x, middle + 88 + 28 * row, line, ANCHOR, align)
    if card.choice is not None and card.has_numbers and not card.is_line:
        _draw_paragraph(
            canvas, card.anchors.get(card.choice, str(card.choice)), SELECTED, middle + 190, width
        )
    _draw_paragraph(canvas, card.hint, HINT, canvas.height - 50, width)


def _draw_paragraph(canvas: Canvas, text: str, style: TextStyle, baseline: float, width: float) -> None:
    style = canvas.scale_to_width(text, style, 1.8 * width)  # two lines at most
    for row, line in enumerate(canvas.wrap(text, style, width)):
        canvas.draw_text(canvas.width / 2, baseline + 1.25 * style.size * row, line, style, CENTRE)


def _draw_slider(canvas: Canvas, card: QuestionCard, left: float, y: float, width: float) -> None:
    canvas.draw_panel(left, y - 2, width, 4, WHITE)
    for x in (left, left + width):
        canvas.draw_panel(x - 2, y - 16, 4, 32, WHITE)
    if card.choice is not None:
        fraction = (card.choice - card.lowest) / (card.highest - card.lowest)
        canvas.draw_panel(left + fraction * width - 5, y - 30, 10, 60, AMBER, 4)


def _draw_boxes(canvas: Canvas, card: QuestionCard, left: float, top: float, width: float) -> None:
    step = (width + GAP) / (card.highest - card.lowest + 1)
    for index, value in enumerate(range(card.lowest, card.highest + 1)):
        is_selected, x = value == card.choice, left + index * step
        canvas.draw_panel(x, top, step - GAP, BOX_HEIGHT, AMBER if is_selected else TRANSLUCENT_WHITE, 10)
        text = str(value) if card.has_numbers else card.anchors[value]
        style = canvas.scale_to_width(
            text, NUMBER._replace(paint=NEAR_BLACK) if is_selected else NUMBER, step - 3 * GAP
        )
        canvas.draw_text(x + (step - GAP) / 2, top + BOX_HEIGHT / 2 + 0.36 * style.size, text, style, CENTRE)
