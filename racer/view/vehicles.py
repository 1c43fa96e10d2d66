"""Rendering the kart, the car from the driver's seat, and the lead car."""

import math

from racer.interfaces.scene import LeadCarState, Pose, Scene
from racer.view.bindings import GL
from racer.view.cameras import Viewpoint, WorldPose, make_rotation, make_transform
from racer.view.gl_objects import ShaderProgram, VertexBuffer
from racer.view.scenery import car as car_parts
from racer.view.scenery import kart as kart_parts
from racer.view.scenery.meshes import VERTEX_LAYOUT
from racer.view.world import NO_FADE

STEERING_RATIO = 5.0  # below the simulated ratio, so that small corrections are visible
MAX_WHEEL_ANGLE_DEG = 28.0
COLUMN_TILT_RAD = -0.45


def draw_shadow(shadow: VertexBuffer) -> None:
    GL.glEnable(GL.GL_BLEND)
    GL.glBlendFunc(GL.GL_DST_COLOR, GL.GL_ZERO)
    shadow.draw()
    GL.glDisable(GL.GL_BLEND)


class KartRenderer:
    def __init__(self, program: ShaderProgram) -> None:
        self._program = program
        self._body, self._driver, self._wheel, self._steering_wheel, self._shadow = (
            VertexBuffer(VERTEX_LAYOUT, build())
            for build in (
                kart_parts.build_body,
                kart_parts.build_driver,
                kart_parts.build_wheel,
                kart_parts.build_steering_wheel,
                kart_parts.build_shadow,
            )
        )

    def draw(self, scene: Scene, placement: WorldPose, view: Viewpoint, *, with_driver: bool) -> None:
        to_clip = placement.compute_model_to_clip(view)
        self._program.use(eye=(0, 0, 0), to_clip=to_clip, fade=NO_FADE)
        if scene.pose.drop_m <= 0:
            draw_shadow(self._shadow)
        self._body.draw()
        if with_driver:
            self._driver.draw()

        spin_rad = -scene.pose.distance_m / kart_parts.WHEEL_RADIUS_M
        steer_deg = max(-MAX_WHEEL_ANGLE_DEG, min(scene.steering_deg / STEERING_RATIO, MAX_WHEEL_ANGLE_DEG))
        for hubs_m, angle_deg in (kart_parts.FRONT_HUBS_M, steer_deg), (kart_parts.REAR_HUBS_M, 0):
            orientation = make_rotation(math.radians(angle_deg), spin_rad)
            for hub_m in hubs_m:
                self._program.use(to_clip=to_clip @ make_transform(orientation, hub_m))
                self._wheel.draw()
        orientation = make_rotation(0, COLUMN_TILT_RAD, math.radians(scene.steering_deg))
        self._program.use(to_clip=to_clip @ make_transform(orientation, kart_parts.STEERING_HUB_M))
        self._steering_wheel.draw()


class CarRenderer:
    def __init__(self, program: ShaderProgram) -> None:
        self._program = program
        self._bonnet, self._lead, self._shadow = (
            VertexBuffer(VERTEX_LAYOUT, build())
            for build in (car_parts.build_bonnet, car_parts.build_lead_body, car_parts.build_lead_shadow)
        )
        self._lamps_off, self._lamps_on = (
            VertexBuffer(VERTEX_LAYOUT, car_parts.build_lead_lamps(colour))
            for colour in (car_parts.LAMP_OFF, car_parts.LAMP_ON)
        )

    def draw(self, scene: Scene, placement: WorldPose, view: Viewpoint) -> None:
        self._program.use(eye=(0, 0, 0), to_clip=placement.compute_model_to_clip(view), fade=NO_FADE)
        self._bonnet.draw()
        if scene.lead:
            self._draw_lead(scene, scene.lead, view)

    def _draw_lead(self, scene: Scene, lead: LeadCarState, view: Viewpoint) -> None:
        placement = WorldPose(scene.track, Pose(lead.distance_m, scene.track.lane_centre_m, 0.0, 0.0))
        self._program.use(to_clip=placement.compute_model_to_clip(view))
        draw_shadow(self._shadow)
        self._lead.draw()
        (self._lamps_on if lead.is_braking else self._lamps_off).draw()
