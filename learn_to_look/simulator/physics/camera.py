"""MuJoCo's pictures, through the simulator's lens and sensor."""

from __future__ import annotations

import cv2
import mujoco
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens
from learn_to_look.simulator.physics.robot import PhysicsRobot
from learn_to_look.simulator.sensor import Sensor


class PhysicsCamera:
    """A robot's camera. OpenGL binds it to the thread that made it.

    MuJoCo renders a pinhole picture that covers the lens's view, which is then distorted.
    """

    def __init__(self, robot: PhysicsRobot, seed: int = 0) -> None:
        spec = robot.build.camera
        lens = Lens(spec)
        width, height = spec.size
        rays = lens.ray_grid(np.arange(width), np.arange(height))
        pinhole_px = lens.focal_px * rays[..., :2] / rays[..., 2:]
        half_px = np.ceil(np.abs(pinhole_px).max(axis=(0, 1))).astype(int) + 1
        self._map = (pinhole_px + half_px - 0.5).astype(np.float32)
        self._model = robot.model
        self._data = mujoco.MjData(robot.model)
        self._model.camera("lens").fovy = 2 * np.degrees(np.arctan(half_px[1] / lens.focal_px))
        self._model.vis.quality.offsamples = 0
        self._model.vis.headlight.active = 0
        self._model.vis.map.znear = 0.01
        pinhole_width, pinhole_height = 2 * half_px
        self._model.vis.global_.offwidth = pinhole_width
        self._model.vis.global_.offheight = pinhole_height
        self._renderer = mujoco.Renderer(self._model, pinhole_height, pinhole_width)
        self._sensor = Sensor(spec, np.random.default_rng(seed))

    def photograph(self, angles: Array) -> Array:
        """Returns a BGR frame of the robot at those angles."""
        self._data.qpos[:] = angles
        mujoco.mj_forward(self._model, self._data)
        self._renderer.update_scene(self._data, "lens")
        light = cv2.remap(self._renderer.render(), self._map, None, cv2.INTER_LINEAR)
        return self._sensor.expose(cv2.cvtColor(light, cv2.COLOR_RGB2BGR), 1.0, covered=False)

    def close(self) -> None:
        self._renderer.close()
