"""The corrections that a URDF is given: those that the evidence asks for, and no others.

Each joint's zero, the lean of its axis and its place stay as its maker wrote them, unless that
fits the pictures and the known points clearly worse. The cameras' mounts take up the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import null_space

from learn_to_look.description import HeadDescription
from learn_to_look.description.urdf import roll_pitch_yaw
from learn_to_look.estimation.results import Quantity
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.origins import Origins, transforms
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.rotations import exp, log

_CHANCE_CHI2 = 9.0  # three sigmas: a part that is exact is seldom corrected all the same
_INEXACT_CHI2 = 4.0  # once a part has proved to be off, the others are not likely to be exact
_LEAST_SAG_RAD = np.radians(0.05)  # less is the rounding of an arm's encoders
_HELD = 1e-8  # radians or metres: a sigma below this is rounding


@dataclass(frozen=True, eq=False)
class Corrections:
    """The errors of a URDF's origins and gains, with their sigmas.

    `errors` and `sigmas` are ordered as in `Origins`. What is held has 0 for both.
    """

    head: HeadDescription
    errors: Array
    sigmas: Array

    @classmethod
    def of(
        cls, origins: Origins, belief: SphericalBelief, middle: Array, sag: Array
    ) -> Corrections:
        """Returns the corrections that a head's belief asks for.

        `sag` is by how much the joints read more than their set-points, around the `middle`.
        """
        head = origins.head
        count = 6 * len(head.origins)
        errors, covariance = origins.posterior(belief)
        # A URDF has no gains and takes the positions that are read, so its zeros must make up for
        # both in the middle of the travel.
        to_urdf = np.eye(len(errors))
        offsets = np.zeros(len(errors))
        parts = []
        for joint, (axis, servo) in enumerate(zip(head.axes, head.servos, strict=True)):
            # Rows that pick this joint's shift and turn from the errors:
            shift, turn = np.eye(len(errors))[6 * joint : 6 * joint + 6].reshape(2, 3, -1)
            to_urdf[:, count + joint] += axis @ turn * middle[servo]
            offsets += axis @ turn * sag[servo]
            parts.append(unit(axis) @ turn)  # its zero
            parts.extend(null_space(axis[None]).T @ turn)  # the lean of its axis
            parts.extend(shift)
        prior = to_urdf @ origins.covariance @ to_urdf.T
        errors = to_urdf @ errors
        covariance = to_urdf @ covariance @ to_urdf.T
        hold = partial(_with_parts_held, errors, covariance, prior, parts, offsets)
        errors, covariance, is_exact = hold(_CHANCE_CHI2)
        if not is_exact:
            errors, covariance, _ = hold(_INEXACT_CHI2)

        accidents = origins.accidents(belief)
        T_assembly = transforms((errors - offsets)[:count])
        T_accidents = transforms((accidents @ belief.mean)[:count])
        poses = T_assembly @ T_accidents
        errors[:count] = np.c_[poses[:, :3, 3], log(poses[:, :3, :3])].ravel()
        sigmas = np.sqrt(np.diag(covariance + accidents @ belief.covariance @ accidents.T).clip(0))
        is_measured = sigmas > _HELD
        return cls(head, errors * is_measured, sigmas * is_measured)

    @classmethod
    def of_arm(cls, origins: Origins, belief: SphericalBelief, sag: Array) -> Corrections:
        """Returns the corrections that an arm's belief asks for.

        That belief holds the links as they are drawn, so only the zeros and the mount change.
        """
        accidents = origins.accidents(belief)
        mean = belief.mean.copy()
        mean[belief.layout.zero] -= np.where(np.abs(sag) > _LEAST_SAG_RAD, sag, 0)
        errors = accidents @ mean
        sigmas = np.sqrt(np.diag(accidents @ belief.covariance @ accidents.T))
        return cls(origins.head, errors, sigmas * (errors != 0))

    def applied_to(self, written: HeadDescription) -> str:
        """Returns the corrected URDF's text. A camera's link stays a body frame, if it is one."""
        T_link_optical = np.linalg.solve(written.origins, self.head.origins)
        changes = transforms(self.errors[: 6 * len(written.origins)])
        in_links = T_link_optical @ changes @ np.linalg.inv(T_link_optical)
        is_changed = (changes != np.eye(4)).any((1, 2))
        return written.corrected(np.where(is_changed[:, None, None], in_links, np.eye(4)))

    @property
    def quantities(self) -> list[Quantity]:
        """The errors in each origin's own frame, then the gains. What is held has a NaN sigma."""
        parts = [(name, 1e3, "mm") for name in "xyz"]
        parts += [(name, 180 / np.pi, "deg") for name in ("roll", "pitch", "yaw")]
        rows = [
            (f"{origin} {name}", scale, unit_name)
            for origin in self.head.origin_names
            for name, scale, unit_name in parts
        ]
        rows += [(f"{joint} gain", 100.0, "%") for joint in self.head.turning]
        errors = self.errors.copy()
        for origin in range(len(self.head.origins)):
            turn = slice(6 * origin + 3, 6 * origin + 6)
            if self.sigmas[turn].all():  # a mount's turn may be far too large to pass for angles
                errors[turn] = roll_pitch_yaw(exp(errors[turn]))
        return [
            Quantity(name, float(scale * error), float(scale * sigma or np.nan), unit_name)
            for (name, scale, unit_name), error, sigma in zip(
                rows, errors, self.sigmas, strict=True
            )
        ]


def _with_parts_held(
    errors: Array, covariance: Array, prior: Array, parts: list[Array], at: Array, most_chi2: float
) -> tuple[Array, Array, bool]:
    """Holds one part after another at its value in `at`, while that costs the fit little.

    Returns the errors, their covariance, and whether all parts are held.

    Each part is a row that picks it from the errors. The prior's share of the cost is left out:
    that the mount would otherwise have a large error is no evidence for a joint's.
    """
    precision = np.linalg.inv(prior)
    parts = list(parts)
    while parts:
        options = {}
        for index, row in enumerate(parts):
            gap = row @ (at - errors)
            variance = row @ covariance @ row
            gain = covariance @ row / variance
            held = errors + gain * gap
            chi2 = gap**2 / variance
            of_prior = held @ precision @ held - errors @ precision @ errors
            if chi2 - of_prior < most_chi2:
                options[index] = chi2, held, gain
        if not options:
            break
        # Of parts that can stand in for each other, the likeliest to be off is left for last.
        best = min(options, key=lambda index: options[index][0])
        _, errors, gain = options[best]
        covariance = covariance - np.outer(gain, parts.pop(best) @ covariance)
    return errors, covariance, not parts
