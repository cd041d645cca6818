"""A table's poses of a flange: as its headings say, and as their writer may have meant them."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import rigid
from learn_to_look.storage.table import ANGLE, LENGTH, NUMBER, Column, Table, TableError

_PLACE = tuple(Column(axis, LENGTH) for axis in "xyz")
_QUATERNION = (*_PLACE, *(Column(f"q{axis}", NUMBER) for axis in "xyzw"))
_VECTOR = (*_PLACE, *(Column(f"r{axis}", ANGLE) for axis in "xyz"))
_ANGLES = (*_PLACE, *(Column(name, ANGLE) for name in ("roll", "pitch", "yaw")))
_MATRIX = (*_PLACE, *(Column(f"r{row}{column}", NUMBER) for row in "123" for column in "123"))
POSES = _QUATERNION, _MATRIX, _ANGLES, _VECTOR

_LONGEST_TRAVEL_M, _SHORTEST_REACH_M = 5.0, 0.005  # of any arm
_ROUNDING = 0.02  # of a quaternion's length, or of a matrix's entries


def flange_poses(table: Table) -> Array:
    """Returns each T_base_flange. A TableError names numbers that cannot be meant so."""
    values = np.array([row.values for row in table.rows])
    places = values[:, :3]
    turns = values[:, 3:]
    if (travel_m := np.ptp(places, axis=0).max()) > _LONGEST_TRAVEL_M:
        raise TableError(
            f"the flange travels {travel_m:.0f} m: if the places are millimetres, name the columns"
            " x_mm, y_mm and z_mm"
        )
    if np.abs(places).max() < _SHORTEST_REACH_M:
        raise TableError(
            "the flange stays within 5 mm of the base: if the places are metres, name the columns"
            " x_m, y_m and z_m"
        )
    if table.layout == _QUATERNION:
        _check(table, np.abs(np.linalg.norm(turns, axis=1) - 1), "a quaternion of length one")
        rotations = Rotation.from_quat(turns)
    elif table.layout == _MATRIX:
        matrices = turns.reshape(-1, 3, 3)
        errors = np.abs(matrices @ transposed(matrices) - np.eye(3)).max((1, 2))
        _check(table, errors + (np.linalg.det(matrices) < 0), "a rotation matrix")
        rotations = Rotation.from_matrix(matrices)
    else:
        rotations = _of_three(turns, "vector" if table.layout == _VECTOR else "xyz")
    return rigid(rotations.as_matrix(), places)


def misreadings(table: Table) -> dict[str, Array]:
    """Returns the poses under each usual mistake, by the sentence that names it."""
    poses = flange_poses(table)
    turns = np.array([row.values[3:] for row in table.rows])
    rotations = {
        "the rotations are inverted, and the places are not": Rotation.from_matrix(
            poses[:, :3, :3]
        ).inv()
    }
    if table.layout == _QUATERNION:
        for shift, order in ((-1, "qw, qx, qy, qz"), (1, "qy, qz, qw, qx")):
            sentence = f"the quaternions are in another order: rename qx, qy, qz, qw to {order}"
            rotations[sentence] = Rotation.from_quat(np.roll(turns, shift, axis=1))
    elif table.layout != _MATRIX:
        kinds = {
            "vector": "a rotation vector: name the columns rx, ry and rz, with their unit",
            "xyz": "roll, pitch and yaw: name the columns so, with their unit",
            "ZYX": "in the order yaw, pitch, roll: name the columns so, with their unit",
            "XYZ": "about axes that turn along, x first: give quaternions instead",
        }
        own = "vector" if table.layout == _VECTOR else "xyz"
        for kind in kinds.keys() - {own}:
            rotations[f"the angles are {kinds[kind]}"] = _of_three(turns, kind)
        is_rad = table.headings[-1].endswith("_rad")
        unit, suffix = ("degrees", "_deg") if is_rad else ("radians", "_rad")
        sentence = f"the angles are {unit}: end their headings in {suffix}"
        rotations[sentence] = _of_three(np.radians(turns) if is_rad else np.degrees(turns), own)
    inverted = "the poses are inverted: give the flange's on the base, not the base's on the flange"
    return {
        inverted: np.linalg.inv(poses),
        **{name: rigid(each.as_matrix(), poses[:, :3, 3]) for name, each in rotations.items()},
    }


def _of_three(angles_deg: Array, kind: str) -> Rotation:
    if kind == "vector":
        return Rotation.from_rotvec(angles_deg, degrees=True)
    return Rotation.from_euler(kind, angles_deg, degrees=True)


def _check(table: Table, errors: Array, what: str) -> None:
    if errors.max() > _ROUNDING:
        raise TableError(f"line {table.rows[int(errors.argmax())].line} does not hold {what}")
