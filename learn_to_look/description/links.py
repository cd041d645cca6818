"""Where the links are that a head's joints move, and whether those joints are an arm."""

from __future__ import annotations

import numpy as np

from learn_to_look.description.head import HeadDescription
from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, rigid

_ARM_JOINTS = 3  # an arm has at least this many
_ARM_LENGTH_M = 0.3  # a neck with as many joints is shorter
_LINK_RADIUS_M = 0.05  # a link is taken for a ball around its frame, since its mesh is not read


class Links:
    """All links beyond a head's first joint, fingers included. Other joints stand at zero."""

    def __init__(self, head: HeadDescription) -> None:
        urdf = Urdf(head.text)
        self._head = head
        carriers = []
        places = []
        for path in map(urdf.path, sorted(urdf.links)):
            turning = [index for index, joint in enumerate(path) if joint.name in head.turning]
            if turning:
                carriers.append(head.turning.index(path[turning[-1]].name))
                places.append(urdf.at_rest(path[turning[-1] + 1 :])[:, 3])
        self._carriers = np.array(carriers)  # for each link, the last turning joint that carries it
        self._places = np.array(places)  # each link's homogeneous position in that joint's frame
        travels_rad = np.ptp([urdf.joints[name].limits for name in head.joints], axis=1)
        self._travels_rad = travels_rad.clip(max=2 * np.pi)

    def has_urdfs_limits(self, limits: Array) -> bool:
        """Returns whether no joint's limits are narrower than in the URDF.

        A URDF's own limits say nothing of the obstacles around the robot.
        """
        return bool((np.ptp(limits, axis=1) >= self._travels_rad - 1e-6).all())

    @property
    def length_m(self) -> float:
        """The length from the first joint, by way of the others, to the farthest link."""
        head = self._head
        lengths = np.zeros(len(head.turning))
        for joint, parent in enumerate(head.parents[: len(lengths)]):
            if parent >= 0:
                lengths[joint] = lengths[parent] + np.linalg.norm(head.origins[joint, :3, 3])
        return float((lengths[self._carriers] + np.linalg.norm(self._places[:, :3], axis=1)).max())

    def travel_m(self, start: Array, postures: Array) -> Array:
        """Returns how far the farthest part of any link is from the start, at each posture."""
        before = self._frames(start)
        after = self._frames(postures)
        changes = (after - before)[..., self._carriers, :, :]
        shifts = np.linalg.norm(np.einsum("...lij,lj->...li", changes, self._places), axis=-1)
        # The Frobenius norm of a change of rotation is root 2 times the chord on a unit circle.
        chords = np.linalg.norm(changes[..., :3, :3], axis=(-2, -1)) / np.sqrt(2)
        return np.asarray((shifts + _LINK_RADIUS_M * chords).max(-1))

    def sweep(self, posture: Array) -> Array:
        """Returns M, such that small steps dq move the links by about the root of dq' M dq."""
        nudge = 1e-6
        frames = self._frames(posture + nudge * np.eye(len(posture))) - self._frames(posture)
        changes = frames[:, self._carriers] / nudge
        shifts = np.einsum("qlij,lj->qli", changes, self._places).reshape(len(posture), -1)
        turns = _LINK_RADIUS_M * changes[..., :3, :3].reshape(len(posture), -1)
        return np.asarray((shifts @ shifts.T + turns @ turns.T) / len(self._places))

    def _frames(self, postures: Array) -> Array:
        """Returns the pose of each turning joint's frame on the base."""
        head = self._head
        turns = exp(postures[..., head.servos, None] * head.axes)
        frames = head.origins[: len(head.turning)] @ rigid(turns, np.zeros(3))
        for joint, parent in enumerate(head.parents[: len(head.turning)]):
            if parent >= 0:
                frames[..., joint, :, :] = frames[..., parent, :, :] @ frames[..., joint, :, :]
        return np.asarray(frames)


def is_arm(head: HeadDescription) -> bool:
    """Returns whether a head is an arm: its links can hit obstacles, and its camera travels."""
    has_joints = np.sum(head.carried, axis=1).max() >= _ARM_JOINTS
    return bool(has_joints and Links(head).length_m >= _ARM_LENGTH_M)
