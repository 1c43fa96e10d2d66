"""Build the scene for a given time in a lap, and the task instructions, for the game and for replays."""

from dataclasses import replace

from protocol.design.translation import Phrase, format_phrase
from racer.game.lap_clock import RUN_UP_US
from racer.interfaces.scene import LeadCarState, Pose, Scene
from racer.sim.car import NOSE_M
from racer.sim.track_arrays import LEAD_GAP_M
from telemetry.laps.channels import LEAD_CAR, WALL
from telemetry.laps.lap import Lap, LapInfo
from tracks.definition import TrackDefinition
from tracks.geometry import Track


def get_task_instructions(task: TrackDefinition) -> list[Phrase]:
    sentences = [format_phrase("Keep to the middle of your lane.")] if task.set_speed_kmh else []
    if task.lead_car:
        sentences.append(format_phrase("Stay this far behind the car ahead."))
    elif task.speed_kmh:
        sentences.append(format_phrase("Hold a steady {speed} km/h.", speed=f"{task.speed_kmh:g}"))
    if task.stimulus:
        sentences.append(format_phrase("When the dot turns red, quickly press a button."))
    return sentences


CONTACT_HOLD_S = 0.1  # longer than a frame, so that the briefest contact is heard
BRAKE_LIGHTS_MPS2 = 0.45  # about the deceleration of a coasting car
BRAKING_WINDOW_S = 0.1


def build_lap_scene(lap: Lap, track: Track, time_s: float, minutes: float | None) -> Scene:
    """Build the scene at `time_s`, interpolated between samples to avoid judder at other refresh rates."""
    rate_hz, samples = lap.info.rate_hz or 0.0, lap.samples
    position = min(max(time_s * rate_hz, 0.0), len(samples["steering_deg"]) - 1.0)
    row, fraction = int(position), position % 1

    def interpolate_channel(channel: str) -> float:
        neighbours = samples[channel][row : row + 2].tolist() or [0.0]
        return float(neighbours[0] + fraction * (neighbours[-1] - neighbours[0]))

    lead = None
    if track.definition.lead_car:
        recent_mps = samples["lead_speed_mps"][max(0, row - round(BRAKING_WINDOW_S * rate_hz)) : row + 1]
        is_braking = row > 0 and recent_mps[0] - recent_mps[-1] > BRAKE_LIGHTS_MPS2 * BRAKING_WINDOW_S
        gap_m = interpolate_channel("gap_m") if len(samples["gap_m"]) else LEAD_GAP_M
        lead = LeadCarState(interpolate_channel("distance_m") + NOSE_M + gap_m, bool(is_braking))
    recent_contact = samples["contact"][max(0, row - round(CONTACT_HOLD_S * rate_hz)) : row + 1]
    return Scene(
        track,
        Pose(
            interpolate_channel("distance_m"),
            interpolate_channel("lane_offset_m") + track.lane_centre_m,
            interpolate_channel("heading_rad"),
            interpolate_channel("drop_m"),
        ),
        steering_deg=interpolate_channel("steering_deg"),
        speed_mps=interpolate_channel("speed_mps"),
        throttle=interpolate_channel("throttle"),
        touching=not {WALL, LEAD_CAR}.isdisjoint(recent_contact.tolist()),
        lap_time_s=max(time_s, 0.0),
        lap_label="",
        running=True,
        tags=_get_tags(lap.info),
        ends_at_s=minutes and 60 * minutes,
        lead=lead,
    )


def build_run_up_scene(start: Scene, speed_mps: float, fraction: float) -> Scene:
    """Build the scene at `fraction` of the run-up, which ends where the recording begins."""
    remaining_m = speed_mps * RUN_UP_US / 1e6 * (1 - fraction**2) / 2
    lead = start.lead and start.lead._replace(distance_m=start.lead.distance_m - remaining_m)
    return replace(
        start, pose=start.pose._replace(distance_m=-remaining_m), speed_mps=fraction * speed_mps, lead=lead
    )


def _get_tags(info: LapInfo) -> tuple[str, ...]:
    tags: tuple[str, ...] = {"simulated": (format_phrase("SIMULATED DRIVER"),), "clone": ("CLONE",)}.get(
        info.driver, ()
    )
    return (*tags, format_phrase("KEYBOARD")) if info.device.kind == "keyboard" else tags


def build_idle_scene(track: Track, banner: str, message: str) -> Scene:
    """Build a scene with the vehicle on the start line, behind `banner` and `message`."""
    pose, minutes = Pose(0.0, track.lane_centre_m, 0.0, 0.0), track.definition.minutes
    scene = Scene(track, pose, 0.0, 0.0, 0.0, False, 0.0, "", running=False, banner=banner, message=message)
    return replace(scene, shows=frozenset(), ends_at_s=minutes and 60 * minutes)
