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

_LONGEST_TRAVEL_M = 5.0  # of any arm; more suggests millimetres that were taken for metres
_SHORTEST_REACH_M = 0.005  # of any arm; less suggests metres that were taken for millimetres
_ROUNDING = 0.02  # of a quaternion's length, or of a matrix's entries

# The ways to write a rotation as three angles, each with the advice for a table that does so.
# All but the first are SciPy's names for Euler angles.
_CONVENTIONS = {
    "vector": "a rotation vector: name the columns rx, ry and rz, with their unit",
    "xyz": "roll, pitch and yaw: name the columns so, with their unit",
    "ZYX": "in the order yaw, pitch, roll: name the columns so, with their unit",
    "XYZ": "about axes that turn along, x first: give quaternions instead",
}


def flange_poses(table: Table) -> Array:
    """Returns each T_base_flange. A TableError names numbers that cannot be what is meant."""
    values = np.array([row.values for row in table.rows])
    places = values[:, :3]
    turns = values[:, 3:]
    travel_m = np.ptp(places, axis=0).max()
    if travel_m > _LONGEST_TRAVEL_M:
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
        errors[np.linalg.det(matrices) < 0] += 1  # a reflection is orthogonal too
        _check(table, errors, "a rotation matrix")
        rotations = Rotation.from_matrix(matrices)
    else:
        rotations = _from_angles(turns, _stated_convention(table))
    return rigid(rotations.as_matrix(), places)


def misreadings(table: Table) -> dict[str, Array]:
    """Returns the poses under each usual mistake, by the sentence that names it."""
    poses = flange_poses(table)
    turns = np.array([row.values[3:] for row in table.rows])
    inverses = Rotation.from_matrix(poses[:, :3, :3]).inv()
    rotations = {"the rotations are inverted, and the places are not": inverses}
    if table.layout == _QUATERNION:
        for shift, order in ((-1, "qw, qx, qy, qz"), (1, "qy, qz, qw, qx")):
            sentence = f"the quaternions are in another order: rename qx, qy, qz, qw to {order}"
            rotations[sentence] = Rotation.from_quat(np.roll(turns, shift, axis=1))
    elif table.layout != _MATRIX:
        rotations.update(_misread_angles(table, turns))
    inverted = "the poses are inverted: give the flange's on the base, not the base's on the flange"
    misread = {inverted: np.linalg.inv(poses)}
    for sentence, rotation in rotations.items():
        misread[sentence] = rigid(rotation.as_matrix(), poses[:, :3, 3])
    return misread


def _misread_angles(table: Table, angles_deg: Array) -> dict[str, Rotation]:
    """Returns the rotations of three angles in each other convention, and in the other unit."""
    stated = _stated_convention(table)
    rotations = {}
    for convention in sorted(_CONVENTIONS.keys() - {stated}):
        sentence = f"the angles are {_CONVENTIONS[convention]}"
        rotations[sentence] = _from_angles(angles_deg, convention)
    if table.headings[-1].endswith("_rad"):
        sentence = "the angles are degrees: end their headings in _deg"
        rotations[sentence] = _from_angles(np.radians(angles_deg), stated)
    else:
        sentence = "the angles are radians: end their headings in _rad"
        rotations[sentence] = _from_angles(np.degrees(angles_deg), stated)
    return rotations


def _stated_convention(table: Table) -> str:
    return "vector" if table.layout == _VECTOR else "xyz"


def _from_angles(angles_deg: Array, convention: str) -> Rotation:
    if convention == "vector":
        return Rotation.from_rotvec(angles_deg, degrees=True)
    return Rotation.from_euler(convention, angles_deg, degrees=True)


def _check(table: Table, errors: Array, what: str) -> None:
    if errors.max() > _ROUNDING:
        raise TableError(f"line {table.rows[int(errors.argmax())].line} does not hold {what}")
