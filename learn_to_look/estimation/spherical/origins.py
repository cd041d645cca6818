"""Conversion between a URDF's origins and the model's parameters.

Pictures see the chain only from the camera, so the model holds it that way, with the head's place
on the robot apart. The URDF's assembly errors, a shift and a turn of each origin and a gain of each
joint, give the prior; and the posterior gives the least such errors that explain it.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.layout import layout_of
from learn_to_look.geometry.rotations import exp, log, rigid

# One sigma of what assembly leaves:
_SHIFT_M = 0.002
_ZERO_RAD = np.radians(2)  # about a joint's own axis, and any way for the camera's mount
_LEAN_RAD = np.radians(1)  # of a joint's axis, which machined parts hold better
_GAIN = 0.02

_STEP = 1e-6  # of the finite differences
_ROUNDS = 5  # of Gauss-Newton


class Origins:
    """The map from a URDF's assembly errors to the model's parameters.

    The errors are six for each origin (shift, then turn), and then a gain for each joint.
    """

    def __init__(self, description: HeadDescription) -> None:
        layout = layout_of(description.servos, description.carried)
        self.head = description
        self._count = len(description.origins)
        # The parameters that the errors decide:
        turns = np.r_[layout.mount_turns]
        shifts = np.r_[layout.mount_shifts]
        self.entries = np.r_[
            layout.axes, turns[3:], layout.offset, layout.gaps, shifts[3:], layout.placement
        ]
        self._first_mount = np.r_[shifts[:3], turns[:3]]
        joints = len(description.turning)
        self.nominal_poses = description.frames(description.origins)[joints:]
        origin_variances = [_SHIFT_M**2] * 3 + [_ZERO_RAD**2] * 3
        self.covariance = np.diag(origin_variances * self._count + [_GAIN**2] * joints)
        for joint, axis in enumerate(unit(description.axes)):
            turn = slice(6 * joint + 3, 6 * joint + 6)
            along = np.outer(axis, axis)
            self.covariance[turn, turn] = _ZERO_RAD**2 * along + _LEAN_RAD**2 * (np.eye(3) - along)

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        """The mean and the covariance of the `entries`."""
        mean, jacobian = self._linearise(np.zeros(len(self.covariance)))
        return mean, jacobian @ self.covariance @ jacobian.T

    def posterior(self, belief: SphericalBelief) -> tuple[Array, Array]:
        """Returns the least errors that explain a belief's `entries`, and their covariance."""
        errors = np.zeros(len(self.covariance))
        prior = self.covariance
        for _ in range(_ROUNDS):
            values, jacobian = self._linearise(errors)
            gain = np.linalg.solve(jacobian @ prior @ jacobian.T, jacobian @ prior).T
            errors = gain @ (belief.mean[self.entries] - values + jacobian @ errors)
        of_entries = belief.covariance[np.ix_(self.entries, self.entries)]
        return errors, gain @ of_entries @ gain.T + prior - gain @ jacobian @ prior

    def accidents(self, belief: SphericalBelief) -> Array:
        """Returns the Jacobian of the errors by the joints' zeros and the first camera's mount.

        Those are the parameters that an accident changes, such as a slipped horn.
        """
        head = self.head
        joints = len(head.turning)
        accidents = np.zeros((len(self.covariance), len(belief.mean)))
        accidents[6 * joints + np.arange(6), self._first_mount] = 1
        gains = np.linalg.norm(belief.motors.chain.axes, axis=1)
        for joint, axis in enumerate(unit(head.axes) * gains[:, None]):
            zero = belief.layout.zero.start + head.servos[joint]
            accidents[6 * joint + 3 : 6 * joint + 6, zero] = axis
        return accidents

    def _linearise(self, errors: Array) -> tuple[Array, Array]:
        """Returns the `entries` at some errors, and their Jacobian by finite differences."""
        values = self._parameters(np.vstack([errors, errors + _STEP * np.eye(len(errors))]))
        return values[0], (values[1:] - values[0]).T / _STEP

    def _parameters(self, errors: Array) -> Array:
        """Returns the `entries` for each row of errors."""
        head = self.head
        joints = len(head.turning)
        frames = head.frames(head.origins @ transforms(errors[:, : 6 * self._count]))
        in_world = np.linalg.solve(frames[:, joints, None], frames)
        rotations = in_world[..., :3, :3]
        positions = in_world[..., :3, 3]
        gains = 1 + errors[:, 6 * self._count :, None]
        nominal = np.linalg.solve(self.nominal_poses[0], self.nominal_poses[1:])[:, :3, :3]
        placement = np.linalg.solve(self.nominal_poses[0], frames[:, joints])
        parts = (
            gains * (rotations[:, :joints] @ head.axes[..., None])[..., 0],
            log(transposed(nominal) @ rotations[:, joints + 1 :]),
            -positions[:, joints - 1],
            positions[:, : joints - 1] - positions[:, joints - 1, None],
            positions[:, joints + 1 :],
            log(placement[:, :3, :3]),
            placement[:, :3, 3],
        )
        return np.array([np.concatenate(row, axis=None) for row in zip(*parts, strict=True)])


def transforms(errors: Array) -> Array:
    """Returns a rigid transform for each origin, from its six errors: a shift and a turn."""
    poses = errors.reshape(*errors.shape[:-1], -1, 6)
    return rigid(exp(poses[..., 3:]), poses[..., :3])
