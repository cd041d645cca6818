"""The simulator's room as MuJoCo's planes, each painted by projecting the photograph onto it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import mujoco
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.room import Room, bearings, load_texture

_TEXELS_PER_M = 170  # about a texel for each pixel of a small frame, from the room's middle
_PHOTOGRAPH_PX = 2048


def furnish(spec: Any, room: Room) -> None:
    """Adds the walls and the furniture to an MjSpec whose origin is on the floor."""
    photograph, half = load_texture(room.photograph, _PHOTOGRAPH_PX), np.array(room.half_extents_m)
    faces = list(_faces(-half, half, outwards=False))
    for box in room.furniture:
        faces += _faces(np.array(box.low_m), np.array(box.high_m), outwards=True)
    for number, (middle, across, up) in enumerate(faces):
        name, paint = f"face {number}", _paint(photograph, room.heading_deg, middle, across, up)
        texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, nchannel=3)
        texture.height, texture.width = paint.shape[:2]
        texture.data = paint.tobytes()
        material = spec.add_material(name=name, emission=1, specular=0)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        size = np.linalg.norm([across, up], axis=1)
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            pos=middle + np.array([0, 0, half[2]]),
            xyaxes=np.r_[across, up],
            size=[*size, 1],
            material=name,
            contype=0,
            conaffinity=0,
        )


def _faces(low: Array, high: Array, outwards: bool) -> Iterator[tuple[Array, Array, Array]]:
    """Yields a box's sides: the middle, and two half edges whose cross product faces the viewer."""
    half_edges = np.diag(high - low) / 2
    for axis, side in product(range(3), (-1, 1)):
        facing = side if outwards else -side
        across, up = facing * half_edges[(axis + 1) % 3], half_edges[(axis + 2) % 3]
        yield (low + high) / 2 + side * half_edges[axis], across, up


def _paint(photograph: Array, heading_deg: float, middle: Array, across: Array, up: Array) -> Array:
    """Returns the RGB texture of a face."""
    columns, rows = (round(2 * _TEXELS_PER_M * float(np.linalg.norm(e))) for e in (across, up))
    x, y = np.linspace(-1, 1, columns)[:, None], np.linspace(1, -1, rows)[:, None, None]
    azimuth, elevation = bearings((middle + x * across + y * up).astype(np.float32))
    px_per_rad = photograph.shape[1] / (2 * np.pi)
    column = (np.pi - float(np.radians(heading_deg)) - azimuth) * px_per_rad
    row = (np.pi / 2 - elevation) * px_per_rad
    light = cv2.remap(photograph, column, row, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    return np.asarray(cv2.cvtColor(light, cv2.COLOR_BGR2RGB))
