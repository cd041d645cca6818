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
_USUAL_ZOOM = 0.05  # assumed for a room that is not found at all
_FIRST_SHARE = 0.6  # of what was measured: one surprise is more likely a drive than an accident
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
        unexplained_px = max(alignment.unexplained_px for alignment in found.alignments)
        zoom = unexplained_px / (_ZOOMED_PX * max(prediction.view.picture.shape))
        return cls(
            prediction.R_world_camera @ prediction.error(found.R_world_camera),
            max(zoom, *(abs(alignment.zoom) for alignment in found.alignments)),
        )

    def widened(self, belief: SphericalBelief, camera: int, repeated: bool) -> SphericalBelief:
        """Returns the belief with a camera's mount and focal length widened by this surprise.

        Until it is `repeated`, a turn about the first axis is left out, since the base may have
        made it.
        """
        layout = belief.layout
        carrier = unit(belief.motors.chain.axes[belief.motors.carrier])
        if repeated:
            turn_rad = float(np.linalg.norm(self.turn)) or _USUAL_CHANGE_RAD
            zoom = self.zoom
        else:
            turn_rad = _FIRST_SHARE * float(np.linalg.norm(np.cross(self.turn, carrier)))
            zoom = _FIRST_SHARE * self.zoom
        wider = Gaussian(belief.mean, belief.covariance)
        wider = wider.widened(np.r_[layout.mount_turns].reshape(-1, 3)[camera], turn_rad)
        wider = wider.widened(layout.lenses[camera, FOCAL, None], zoom)
        return replace(belief, covariance=wider.covariance)


def with_first_joint_slipped(known: Gaussian, head: SphericalBelief) -> Gaussian:
    """Returns the belief after that joint's horn has slipped by an unknown angle."""
    carrier = unit(head.motors.chain.axes[head.motors.carrier])
    return with_uncertain_place(known, head, _USUAL_CHANGE_RAD * carrier)


def with_uncertain_place(known: Gaussian, head: SphericalBelief, turn: Array) -> Gaussian:
    """Returns the Gaussian with the head's place on the robot uncertain by at least `turn`.

    When the room has turned and no odometry says why, either the base or the first joint did it,
    and no picture tells those apart.
    """
    placement = head.layout.placement
    pivot = head.motors.chain.pivots[head.motors.carrier]
    direction = np.zeros(len(known.mean))
    direction[placement] = np.r_[unit(turn), np.cross(pivot, unit(turn))]
    variance = unit(turn) @ known.covariance[placement, placement][:3, :3] @ unit(turn)
    lacking = max(turn @ turn - variance, 0)
    return Gaussian(known.mean, known.covariance + lacking * np.outer(direction, direction))
