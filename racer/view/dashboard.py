"""The car's speedometer, and the Detection Response Task's light.

They are drawn in 2D, so that their screen position does not depend on the field of view.
"""

import cmath
import math

from racer.interfaces.scene import Scene
from racer.view.canvas import CENTRE, Canvas, Paint, TextStyle
from racer.view.hud_theme import AMBER, GREY, SMALL, WHITE

DASHBOARD: Paint = (0.1, 0.11, 0.135, 1)
DIAL_FACE: Paint = (0.03, 0.03, 0.045, 1)
NEEDLE: Paint = (1, 0.55, 0.2, 1)
LIGHT_ON: Paint = (1, 0.05, 0.03, 1)
SPEED_READOUT = TextStyle(24, WHITE, bold=True)

DASHBOARD_HEIGHT, DIAL_RADIUS = 104, 84
FULL_SCALE_KMH, SWEEP_RAD = 160, math.radians(240)
NEEDLE_STEP_KMH = 0.2  # under half a pixel at its tip
LIGHT_POSITION = (0.25, 0.42)  # as fractions of the screen: left of the road, and about on the horizon
LIGHT_RADIUS, BEZEL_RADIUS = 11, 17


def draw_speedometer(canvas: Canvas, scene: Scene) -> None:
    hub, task = complex(canvas.width / 2, canvas.height - DIAL_RADIUS + 10), scene.track.definition
    canvas.draw_cached(_draw_dial, hub, None if task.lead_car else task.speed_kmh)
    canvas.draw_cached(_draw_needle, hub, round(min(scene.speed_mps * 3.6, FULL_SCALE_KMH) / NEEDLE_STEP_KMH))
    canvas.draw_text(hub.real, hub.imag + 46, f"{scene.speed_mps * 3.6:.0f}", SPEED_READOUT, CENTRE)


def _draw_needle(canvas: Canvas, hub: complex, step_count: int) -> None:
    direction = _get_needle_direction(step_count * NEEDLE_STEP_KMH)
    root, tip = hub + 6 * direction, hub + (DIAL_RADIUS - 12) * direction
    canvas.draw_line((root.real, tip.real), (root.imag, tip.imag), 3, NEEDLE)


def _draw_dial(canvas: Canvas, hub: complex, target_kmh: float | None) -> None:
    canvas.draw_panel(-1, canvas.height - DASHBOARD_HEIGHT, canvas.width + 2, DASHBOARD_HEIGHT + 1, DASHBOARD)
    _draw_disc(canvas, hub, DIAL_RADIUS + 10, DASHBOARD)
    _draw_disc(canvas, hub, DIAL_RADIUS, DIAL_FACE)
    for speed_kmh in range(0, FULL_SCALE_KMH + 1, 10):
        _draw_disc(
            canvas,
            hub + _get_needle_direction(speed_kmh) * (DIAL_RADIUS - 7),
            1.5 if speed_kmh % 20 else 2.5,
            GREY,
        )
    for speed_kmh in range(0, FULL_SCALE_KMH + 1, 20):
        position = hub + _get_needle_direction(speed_kmh) * (DIAL_RADIUS - 28)
        canvas.draw_text(position.real, position.imag + 5, str(speed_kmh), SMALL, CENTRE)
    if target_kmh:
        _draw_disc(canvas, hub + _get_needle_direction(target_kmh) * (DIAL_RADIUS - 7), 5, AMBER)
    _draw_disc(canvas, hub, 6, GREY)
    canvas.draw_text(hub.real, hub.imag + 63, "km/h", SMALL, CENTRE)


def draw_light(canvas: Canvas, *, is_on: bool) -> None:
    """Draw the light on a black bezel, so that its contrast does not depend on the scenery."""
    centre = complex(canvas.width * LIGHT_POSITION[0], canvas.height * LIGHT_POSITION[1])
    _draw_disc(canvas, centre, BEZEL_RADIUS, DIAL_FACE)
    _draw_disc(canvas, centre, LIGHT_RADIUS, LIGHT_ON if is_on else DASHBOARD)


def _get_needle_direction(speed_kmh: float) -> complex:
    return cmath.rect(1, SWEEP_RAD * (speed_kmh / FULL_SCALE_KMH - 0.5) - math.pi / 2)


def _draw_disc(canvas: Canvas, centre: complex, radius: float, paint: Paint) -> None:
    canvas.draw_panel(centre.real - radius, centre.imag - radius, 2 * radius, 2 * radius, paint, radius)
