"""Points whose place on the robot is known, seen at pixels. They fix what pictures cannot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.rotations import exp, hat, log

MOST_POINTS = 100  # the newest are kept; the time grows with their cube

_DETECTOR_PX = 0.3  # of the picture: one sigma of a good detector
_ARM_M = 0.0006  # one sigma of a good arm. The residuals widen both if these are worse
_WRONG_CHI2 = 36.0  # six of those sigmas from where all the others put it
_TRUST_IN_NOISE = 4  # the samples that those two sigmas count as
_POINTS_THAT_SHOW_SCATTER = 4  # the head's place takes up the freedom of so many
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class KnownPoint:
    point: Array  # in the base frame
    pixel: Array
    trail: Array
    motor_error: Array  # from the motor model's pose to the frame's own
    covariance: Array  # of that


class KnownPoints:
    """They are kept apart from the pictures' fit, and applied to each belief that it gives."""

    def __init__(self, points: Sequence[KnownPoint] = ()) -> None:
        self._points = list(points)
        self._last: tuple[SphericalBelief, SphericalBelief, dict[int, float]] | None = None

    def given(self, belief: SphericalBelief) -> SphericalBelief:
        return self._solved(belief)[0]

    def add(self, belief: SphericalBelief, gaze: Gaze, pixel: Array, point: Array) -> str:
        """Says how things stand. A ValueError names this point if it is the wrong one."""
        error = log(belief.motors.after(gaze.trail).R_world_camera.T @ exp(gaze.pose))
        new = KnownPoint(point, pixel, gaze.trail, error, gaze.covariance)
        self._points, self._last = [*self._points, new][-MOST_POINTS:], None
        wrong, count = self._solved(belief)[1], len(self._points)
        complaints = {
            index: "point {} ({:.3f}, {:.3f}, {:.3f}) at pixel ({:.0f}, {:.0f})".format(
                index + 1, *self._points[index].point, *self._points[index].pixel
            )
            + f" is {np.degrees(off_rad):.1f} degrees from where the URDF and the other points put"
            " it, and is not used"
            for index, off_rad in wrong.items()
        }
        if count - 1 in complaints:
            raise ValueError(complaints[count - 1])
        return "; ".join(
            [f"{count - len(wrong)} of {count} known points are used", *complaints.values()]
        )

    def rescaled(self, scale: float) -> KnownPoints:
        return KnownPoints([replace(p, pixel=rescale(p.pixel, scale)) for p in self._points])

    def state(self) -> dict[str, Any]:
        names = [field.name for field in fields(KnownPoint)]
        return {f"known_{name}": [getattr(each, name) for each in self._points] for name in names}

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> KnownPoints:
        columns = (state[f"known_{field.name}"] for field in fields(KnownPoint))
        return cls([KnownPoint(*row) for row in zip(*columns, strict=True)])

    def _solved(self, belief: SphericalBelief) -> tuple[SphericalBelief, dict[int, float]]:
        if not (self._last and self._last[0] is belief):
            self._last = belief, *_conditioned(belief, self._points)
        return self._last[1:]


def _conditioned(
    belief: SphericalBelief, points: Sequence[KnownPoint]
) -> tuple[SphericalBelief, dict[int, float]]:
    """The posterior given the points, and for each wrong one by how many radians it is off.

    The wrong ones are found anew each time, since later points may show that an early one was.
    """
    kept = list(range(len(points)))
    wrong: dict[int, float] = {}
    while kept:
        chosen = [points[index] for index in kept]
        updated = _updated(belief, chosen)
        residuals, design, noise = _linearise(belief, updated, chosen)
        covariance = design @ belief.covariance @ design.T + noise
        misses, chi2 = _left_out(covariance, residuals)
        worst = int(chi2.argmax())
        # The others say how good the points are, and a wrong one among them would spoil that.
        rest = np.arange(len(residuals)) // 2 != worst
        scatter = 1.0
        if len(kept) > _POINTS_THAT_SHOW_SCATTER:
            scatter = float(np.median(_left_out(covariance[rest][:, rest], residuals[rest])[1])) / 2
        if chi2[worst] < _WRONG_CHI2 * max(1.0, scatter):
            return updated, wrong
        wrong[kept.pop(worst)] = float(np.arctan(np.linalg.norm(misses[worst]) / belief.focal_px))
    return belief, wrong


def _left_out(covariance: Array, residuals: Array) -> tuple[Array, Array]:
    """Each point's miss in pixels, were it left out, and that miss as chi^2."""
    precision = np.linalg.inv(covariance)
    own = np.einsum("kikj->kij", precision.reshape(len(residuals) // 2, 2, -1, 2))
    misses = np.linalg.solve(own, (precision @ residuals).reshape(-1, 2, 1))
    return misses, (transposed(misses) @ own @ misses).ravel()


def _updated(prior: SphericalBelief, points: Sequence[KnownPoint]) -> SphericalBelief:
    """An iterated Kalman update."""
    belief, widening = prior, 1.0
    for _ in range(_ROUNDS):
        residuals, design, noise = _linearise(prior, belief, points)
        crossed = design @ prior.covariance
        precision = np.linalg.inv(crossed @ design.T + widening * noise)
        pull = precision @ residuals
        belief = replace(prior, mean=prior.mean - crossed.T @ pull)
        squares, freedom = widening**2 * pull @ noise @ pull, widening * np.trace(precision @ noise)
        widening = max(1.0, (squares + _TRUST_IN_NOISE) / (freedom + _TRUST_IN_NOISE))
    covariance = prior.covariance - crossed.T @ precision @ crossed
    return replace(belief, covariance=(covariance + covariance.T) / 2)


def _linearise(
    prior: SphericalBelief, belief: SphericalBelief, points: Sequence[KnownPoint]
) -> tuple[Array, Array, Array]:
    """Around a belief: the pixels' residuals at the prior's mean, their design, and their noise."""
    places, pixels, trails, errors, covariances = map(
        np.array, zip(*(vars(p).values() for p in points), strict=True)
    )
    kinematics, T_base_world = belief.motors.after(trails), belief.T_base_world
    in_world = (places - T_base_world[:3, 3]) @ T_base_world[:3, :3] - kinematics.position
    seen = (in_world[:, None] @ kinematics.R_world_camera @ exp(errors))[:, 0]
    (by_lens, by_point), (turn, shift) = (
        belief.lens.jacobians(seen),
        belief.base_jacobian(kinematics),
    )
    by_turn = by_point @ hat(seen)
    design: Array = by_turn @ turn - by_point @ shift
    design[..., belief.lens_entries] = by_lens
    noise = by_turn @ covariances @ transposed(by_turn) + _ARM_M**2 * by_point @ transposed(
        by_point
    )
    noise += (_DETECTOR_PX / picture_scale(belief.size)) ** 2 * np.eye(2)
    residuals = belief.lens.project(seen) - pixels - design @ (belief.mean - prior.mean)
    return residuals.ravel(), design.reshape(-1, len(belief.mean)), block_diag(*noise)
