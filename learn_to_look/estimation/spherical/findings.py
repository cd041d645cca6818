"""What the pictures show to be wrong with a URDF, in sentences that name the fix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.results import Finding
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.geometry.arrays import unit

_FAR_OFF_DEG = 8.0  # more than a careless assembly leaves
_OTHER_AXIS_DEG = 15.0  # more than errors of the origins explain
_OTHER_GEAR = 0.1  # as a share of the gain: more than a servo's own error explains
_CLEAR_SIGMAS = 4.0


def findings(belief: SphericalBelief, prior: Prior) -> list[Finding]:
    """Returns the mistakes that the pictures show in the URDF.

    There are none until the head is calibrated: before that, a few pictures may fit anything.
    """
    if not (prior.readings and belief.calibrated):
        return []
    reading = prior.readings[belief.reading]
    found = [
        *_wrong_zeros(belief, reading.head),
        *_wrong_mounts(belief, prior, reading.head),
        *_wrong_axes(belief, prior, reading.head),
    ]
    if reading.sentence:
        others = [prior.readings[name].sentence for name in belief.rival_readings]
        sentence = ". Or else, as far as the pictures can tell, ".join([reading.sentence, *others])
        found.insert(0, Finding(sentence, reading.can_export and not others))
    return found


def _wrong_zeros(belief: SphericalBelief, head: HeadDescription) -> Iterator[Finding]:
    zeros_deg = np.degrees(belief.motors.gears.zero * belief.motors.gains)
    for joint, zero_deg in zip(head.joints, zeros_deg, strict=True):
        if abs(zero_deg) > _FAR_OFF_DEG:
            sentence = (
                f"the zero of the joint '{joint}' is off: where it reads 0 it stands at"
                f" {zero_deg:.0f} degrees, so set its zero anew, or use the calibrated URDF"
            )
            yield Finding(sentence, can_export=True)


def _wrong_mounts(
    belief: SphericalBelief, prior: Prior, head: HeadDescription
) -> Iterator[Finding]:
    turns = (belief.mean - prior.stated.mean)[belief.layout.mount_turns].reshape(-1, 3)
    turns_deg = np.degrees(np.linalg.norm(turns, axis=1))
    for frame, turn_deg in zip(head.cameras, turns_deg, strict=True):
        if turn_deg > _FAR_OFF_DEG:
            sentence = (
                f"'{frame}' is mounted {turn_deg:.0f} degrees from where the URDF has it: fix its"
                " origin, or use the calibrated URDF"
            )
            yield Finding(sentence, can_export=True)


def _wrong_axes(belief: SphericalBelief, prior: Prior, head: HeadDescription) -> Iterator[Finding]:
    """Yields a finding for each joint whose axis or gear ratio clearly differs from the URDF's."""
    axis_entries = np.r_[belief.layout.axes].reshape(-1, 3)
    for joint, entries in zip(head.turning, axis_entries, strict=True):
        seen = belief.mean[entries]
        stated = prior.stated.mean[entries]
        covariance = (prior.stated.covariance + belief.covariance)[np.ix_(entries, entries)]
        if (seen - stated) @ np.linalg.solve(covariance, seen - stated) < _CLEAR_SIGMAS**2:
            continue
        gain = np.linalg.norm(seen) / np.linalg.norm(stated)
        lean_deg = np.degrees(np.arccos(np.clip(unit(seen) @ unit(stated), -1, 1)))
        if lean_deg > _OTHER_AXIS_DEG:
            sentence = (
                f"the joint '{joint}' turns about an axis {lean_deg:.0f} degrees from the URDF's:"
                " fix its <axis> or its <origin>"
            )
            yield Finding(sentence, can_export=False)
        elif abs(gain - 1) > _OTHER_GEAR:
            sentence = (
                f"the joint '{joint}' turns by {gain:.2f} rad for each radian that it reads: fix"
                " its gear ratio or its ticks for a turn in its driver"
            )
            yield Finding(sentence, can_export=False)
