"""What a surprise adds to the stated error, until the pictures have shown what caused it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import FOCAL

_USUAL_CHANGE_RAD = 0.1  # a slipped horn's, for a room that is not found at all
_USUAL_ZOOM = 0.05  # likewise
_AT_FIRST = 0.6  # of what was measured: one surprise is more likely a drive than an accident
_ZOOMED_PX = 0.2  # of the picture's longer side: what a zoom leaves unexplained, over its share


@dataclass(frozen=True, eq=False)
class Surprise:
    """How far a picture was off: a turn in the world, and what a zoom would have to be."""

    turn: Array
    zoom: float

    @classmethod
    def of(cls, prediction: Prediction, found: Registration) -> Surprise:
        if not found.alignments:
            return cls(np.zeros(3), _USUAL_ZOOM)
        unexplained_px = max(each.unexplained_px for each in found.alignments)
        zoom = unexplained_px / (_ZOOMED_PX * max(prediction.view.picture.shape))
        return cls(
            prediction.R_world_camera @ prediction.error(found.R_world_camera),
            max(zoom, *(abs(each.zoom) for each in found.alignments)),
        )

    def widening(self, belief: SphericalBelief, camera: int, repeated: bool) -> SphericalBelief:
        """A turn about the first axis may be the base's, which is no doubt about the mount."""
        layout = belief.layout
        carrier = unit(belief.motors.chain.axes[belief.motors.carrier])
        turn_rad = _AT_FIRST * float(np.linalg.norm(np.cross(self.turn, carrier)))
        if repeated:
            turn_rad = float(np.linalg.norm(self.turn)) or _USUAL_CHANGE_RAD
        wider = Gaussian(belief.mean, belief.covariance)
        wider = wider.widened(np.r_[layout.mount_turns].reshape(-1, 3)[camera], turn_rad)
        wider = wider.widened(
            layout.lenses[camera, FOCAL, None], self.zoom * (repeated or _AT_FIRST)
        )
        return replace(belief, covariance=wider.covariance)


def with_first_joint_slipped(known: Gaussian, head: SphericalBelief) -> Gaussian:
    """Returns the belief after that joint's horn has slipped by an unknown angle."""
    carrier = unit(head.motors.chain.axes[head.motors.carrier])
    return with_uncertain_place(known, head, _USUAL_CHANGE_RAD * carrier)


def with_uncertain_place(known: Gaussian, head: SphericalBelief, turn: Array) -> Gaussian:
    """After the room has turned and no odometry says why: the base did it, or the first joint.

    No picture tells those apart, so the head's place on the robot is in doubt by that turn.
    """
    placement = head.layout.placement
    pivot = head.motors.chain.pivots[head.motors.carrier]
    way = np.zeros(len(known.mean))
    way[placement] = np.r_[unit(turn), np.cross(pivot, unit(turn))]
    stated = unit(turn) @ known.covariance[placement, placement][:3, :3] @ unit(turn)
    lacking = max(turn @ turn - stated, 0)
    return Gaussian(known.mean, known.covariance + lacking * np.outer(way, way))
