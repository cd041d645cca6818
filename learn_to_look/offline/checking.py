"""Whether a calibration, or a robot's own URDF and CameraInfo, predicts some pictures."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.arm import checking as arm_checking
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.checking import claims
from learn_to_look.learner import Learner
from learn_to_look.offline.growth import Picture


def check(
    pictures: Sequence[Picture], told: Learner, calibration: Learner | None = None
) -> list[Check]:
    """`told` has the robot's own URDF and lenses, and no more.

    The last check is the one that counts: the calibration's, if there is one. Nothing changes.
    """
    check_inputs(told, calibration)
    if not pictures:
        raise ValueError("there are no pictures to check with: the head never came to rest")
    if (calibration or told).is_arm:
        return _check_arm(pictures, told, calibration)
    views = list({each.view.camera: each.view for each in pictures}.values())
    claimed = []
    if calibration:
        claimed.append(deepcopy(calibration).claim("the calibration", views))
    if told.description:
        lens = "and CameraInfo" if told.assumed else "with the lens that the pictures show"
        claimed.append(deepcopy(told).claim(f"the robot's own URDF {lens}", views))
    mask = calibration.mask if calibration and told.mask is None else told.mask
    masked = [(p.view if p.view.camera else p.view.masked(mask), p.trail) for p in pictures]
    return claims.check(claimed, masked)[::-1]


def _check_arm(
    pictures: Sequence[Picture], told: Learner, calibration: Learner | None
) -> list[Check]:
    """The URDF is given the lens that these pictures show, and the noise of usual servos."""
    if not told.is_arm:
        raise ValueError("the calibration is an arm's: give the pictures' URDF or poses too")
    if calibration and calibration.size != pictures[0].view.size:
        sizes = (*calibration.belief.size, *pictures[0].view.size)
        raise ValueError("this calibration is for frames of {}x{}, not {}x{}".format(*sizes))
    stay = deepcopy(told).learn_all([(each.view, each.trail, each.base_pose) for each in pictures])
    if calibration:
        assert isinstance(calibration.belief, ArmBelief)
        return [arm_checking.check("the calibration", calibration.belief, stay)]
    lens = stay.belief.layout.lens
    drawn = stay.drawn.with_values(lens, stay.belief.mean[lens])
    name = "the robot's own URDF with the lens that the pictures show"
    return [arm_checking.check(name, replace(drawn, lens_models=stay.belief.lens_models), stay)]


def check_inputs(told: Learner, calibration: Learner | None) -> None:
    """A ValueError says why they cannot be checked, whatever the pictures."""
    if calibration is None:
        if not told.description:
            raise ValueError(
                "there is nothing to check: the head has no URDF, so name a calibration"
            )
        return
    if not calibration.calibrated:
        raise ValueError("that file holds no calibration yet")
    own = told.description
    saved = calibration.description
    if own and saved and (own.cameras, own.joints) != (saved.cameras, saved.joints):
        raise ValueError(
            f"the calibration is of {list(saved.cameras)} on the joints {list(saved.joints)}, and"
            f" the pictures are of {list(own.cameras)} on {list(own.joints)}"
        )
    if len(told.limits) != len(calibration.limits):
        raise ValueError(
            f"the calibration is of {len(calibration.limits)} joints, and the pictures come with"
            f" {len(told.limits)}"
        )


def lines_of(checks: Sequence[Check]) -> str:
    """A sentence for each."""
    return "\n".join(f"{line[0].upper()}{line[1:]}." for line in map(str, checks))
