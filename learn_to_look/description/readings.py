"""The ways to read a URDF: as it stands, and as each usual mistake in a set-up would have it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from learn_to_look.description.head import HeadDescription
from learn_to_look.description.urdf import Urdf, listed
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, rigid

AS_WRITTEN = "as written"
DEGREES = "degrees"
IN_DEGREES = (
    "the joints' positions are in degrees, where ROS has radians: convert them in their driver"
)

# Log odds, against a set-up with no mistake:
_USUAL = -6.0
_UNUSUAL = -8.0
_TWO_AT_ONCE = -9.0
_UNNAMED_BODY = -3.0  # a frame whose name does not say that it is optical

_T_BODY_OPTICAL = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
_TURNS = {180: "by 180 degrees", 90: "90 degrees anticlockwise", -90: "90 degrees clockwise"}


@dataclass(frozen=True, eq=False)
class Reading:
    """The `head` that the pictures would show, if the `sentence` were true.

    A URDF can be exported only if corrected origins are enough to make it right.
    """

    name: str
    sentence: str
    log_odds: float
    head: HeadDescription
    can_export: bool = False
    is_mirrored: bool = False


def readings_of(head: HeadDescription) -> list[Reading]:
    """Returns the head as written, and then as each usual mistake would make it."""
    degrees = Reading(DEGREES, IN_DEGREES, _UNUSUAL, replace(head, axes=np.radians(head.axes)))
    written = Reading(AS_WRITTEN, "", 0.0, head, can_export=True)
    return [written, degrees, *_of_joints(head), *_of_cameras(head)]


def _of_joints(head: HeadDescription) -> Iterator[Reading]:
    for servo, name in enumerate(head.joints):
        yield Reading(
            f"reversed {servo}",
            f"the joint '{name}' is reversed: it turns against its <axis> in the URDF, so negate"
            " that axis, or the joint's direction in its driver",
            _USUAL,
            _reversed(head, [servo]),
        )
    for one, other in combinations(range(len(head.joints)), 2):
        names = f"'{head.joints[one]}' and '{head.joints[other]}'"
        yield Reading(
            f"reversed {one} {other}",
            f"the joints {names} are reversed: each turns against its <axis> in the URDF, so"
            " negate those axes, or the joints' directions in their driver",
            _TWO_AT_ONCE,
            _reversed(head, [one, other]),
        )
        exchange = {one: other, other: one}
        yield Reading(
            f"swapped {one} {other}",
            f"the joints {names} are swapped: exchange their names or their servos in the driver",
            _USUAL,
            replace(head, servos=tuple(exchange.get(servo, servo) for servo in head.servos)),
        )


def _of_cameras(head: HeadDescription) -> Iterator[Reading]:
    for camera, frame in enumerate(head.cameras):
        for angle_deg, words in _TURNS.items():
            turn = rigid(exp(np.radians([0, 0, angle_deg])), np.zeros(3))
            yield Reading(
                f"turned {camera} {angle_deg}",
                f"the picture of '{frame}' is turned {words}, and the URDF does not have that:"
                f" turn it back in the camera's driver, or turn that frame by {angle_deg} degrees"
                " about its z",
                _USUAL,
                _with_frame(head, camera, turn),
            )
        yield Reading(
            f"body frame {camera}",
            f"'{frame}' is a body frame, whose x looks forward, and not an optical one:"
            f" {_optical_instead(head, frame)}",
            _USUAL if "optical" in frame.lower() else _UNNAMED_BODY,
            _with_frame(head, camera, _T_BODY_OPTICAL),
            can_export=True,
        )
    if len(head.cameras) == 1:
        # A mirror shows the robot's mirror image, whose joints all turn the other way.
        mirrored = _with_frame(replace(head, axes=-head.axes), 0, np.diag([-1, 1, 1, 1]))
        yield Reading(
            "mirrored",
            "the picture is mirrored, so that text reads backwards: turn that off in the camera's"
            " driver, or set mirrored",
            _UNUSUAL,
            mirrored,
            is_mirrored=True,
        )


def _reversed(head: HeadDescription, servos: Sequence[int]) -> HeadDescription:
    signs = np.where(np.isin(head.servos, servos), -1, 1)
    return replace(head, axes=head.axes * signs[:, None])


def _with_frame(head: HeadDescription, camera: int, T_link_optical: Array) -> HeadDescription:
    origins = head.origins.copy()
    index = len(head.turning) + camera
    origins[index] = origins[index] @ T_link_optical
    return replace(head, origins=origins)


def _optical_instead(head: HeadDescription, frame: str) -> str:
    """Returns the advice for a user who has named a body frame as the camera's."""
    if beside := Urdf(head.text).optical_frames_beside(frame):
        return f"name {listed(beside)} as the camera's frame"
    return 'hang a frame on it by a fixed joint with rpy="-1.5708 0 -1.5708", and name that'
