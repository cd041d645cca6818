"""The simulator's room, or a cluttered table, as MuJoCo's planes painted from the photograph."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import mujoco
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.room import FURNITURE, Room, bearings, load_texture

_TEXELS_PER_M = 170  # about a texel for each pixel of a small frame, from the room's middle
_PHOTOGRAPH_PX = 2048
_TABLE_SIDE_M = 1.6
_BOXES = 14
_PRINT_PX = 128


def furnish(spec: Any) -> None:
    """Adds the walls and the furniture to an MjSpec whose origin is on the floor."""
    room = Room(furniture=FURNITURE)
    photograph = load_texture(room.photograph, _PHOTOGRAPH_PX)
    half = np.array(room.half_extents_m)
    faces = list(_faces(-half, half, outwards=False))
    for box in room.furniture:
        faces += _faces(np.array(box.low_m), np.array(box.high_m), outwards=True)
    for middle, across, up in faces:
        paint = _paint(photograph, room.heading_deg, middle, across, up)
        _add_plane(spec, middle + np.array([0, 0, half[2]]), across, up, paint)


def lay_table(spec: Any) -> None:
    """Adds a table with boxes on it, each side printed with another part of the photograph."""
    photograph = cv2.cvtColor(load_texture(Room().photograph, _PHOTOGRAPH_PX), cv2.COLOR_BGR2RGB)
    band = photograph[len(photograph) // 4 : -len(photograph) // 4]
    rng = np.random.default_rng(0)
    across = np.array([_TABLE_SIDE_M / 2, 0, 0])
    along = np.array([0, _TABLE_SIDE_M / 2, 0])
    middle = 0.6 * across  # most of the table is in front of the arm
    _add_plane(spec, middle, across, along, np.vstack(np.hsplit(band, 2)))
    for _ in range(_BOXES):
        low = np.append(rng.uniform((0.25, -0.4), (0.8, 0.4)), 0)
        high = low + rng.uniform(0.04, 0.11, 3)
        for face in _faces(low, high, outwards=True):
            row, column = rng.integers(np.subtract(band.shape[:2], _PRINT_PX))
            _add_plane(spec, *face, band[row : row + _PRINT_PX, column : column + _PRINT_PX])


def _add_plane(spec: Any, middle: Array, across: Array, up: Array, paint: Array) -> None:
    """Adds a self-lit rectangle with an RGB texture. `across` and `up` are half its edges."""
    name = f"face {len(spec.textures)}"
    texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, nchannel=3)
    texture.height, texture.width = paint.shape[:2]
    texture.data = paint.tobytes()
    material = spec.add_material(name=name, emission=1, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        pos=middle,
        xyaxes=np.r_[across, up],
        size=[*np.linalg.norm([across, up], axis=1), 1],
        material=name,
        contype=0,
        conaffinity=0,
    )


def _faces(low: Array, high: Array, outwards: bool) -> Iterator[tuple[Array, Array, Array]]:
    """Yields a box's sides: the middle, and two half edges whose cross product faces the viewer."""
    half_edges = np.diag(high - low) / 2
    for axis, side in product(range(3), (-1, 1)):
        facing = side if outwards else -side
        across = facing * half_edges[(axis + 1) % 3]
        up = half_edges[(axis + 2) % 3]
        yield (low + high) / 2 + side * half_edges[axis], across, up


def _paint(photograph: Array, heading_deg: float, middle: Array, across: Array, up: Array) -> Array:
    """Returns the RGB texture of a face."""
    columns = round(2 * _TEXELS_PER_M * float(np.linalg.norm(across)))
    rows = round(2 * _TEXELS_PER_M * float(np.linalg.norm(up)))
    x = np.linspace(-1, 1, columns)[:, None]
    y = np.linspace(1, -1, rows)[:, None, None]
    azimuth, elevation = bearings((middle + x * across + y * up).astype(np.float32))
    px_per_rad = photograph.shape[1] / (2 * np.pi)
    column = (np.pi - float(np.radians(heading_deg)) - azimuth) * px_per_rad
    row = (np.pi / 2 - elevation) * px_per_rad
    light = cv2.remap(photograph, column, row, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    return np.asarray(cv2.cvtColor(light, cv2.COLOR_BGR2RGB))
