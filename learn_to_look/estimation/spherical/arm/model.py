"""The model of an arm. It keeps the last belief that could be trusted, and a stay that learns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import is_bare_flange
from learn_to_look.estimation.model import LocatedFrame, Locator
from learn_to_look.estimation.results import (
    Coverage,
    Finding,
    Fixation,
    Gaze,
    Panorama,
    Quality,
    Quantity,
)
from learn_to_look.estimation.spherical.arm import checking, storing
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.locating import fixation_at, seen_turn
from learn_to_look.estimation.spherical.arm.pairs import LEAST_MATCHES, ArmKeyframe, Pair
from learn_to_look.estimation.spherical.arm.proposals import arm_prior
from learn_to_look.estimation.spherical.arm.scene import scene_of
from learn_to_look.estimation.spherical.arm.stay import ArmStay
from learn_to_look.estimation.spherical.corrections import Corrections
from learn_to_look.estimation.spherical.model import blank_stay
from learn_to_look.estimation.spherical.origins import Origins
from learn_to_look.estimation.spherical.room import painting
from learn_to_look.estimation.spherical.selection.proposals import CHANGE
from learn_to_look.estimation.spherical.summary import summary
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

MOST_KEYFRAMES = 48  # of one stay: a fit's time grows with their square

_SURPRISES = 2  # pictures in a row that contradict the stay, before another begins
_ONE_MOVE = 2.0  # times the miss that is allowed in the mean: one move may be unlucky
_VERIFYING_TURN_RAD = np.radians(5)  # a smaller turn would hide a knock
_SUSPICION_NATS = 8.0  # added to the log odds of every change, once the stay is contradicted


@dataclass(frozen=True, eq=False)
class _Sighting:
    """A picture at rest, and its pairs with the keyframes."""

    keyframe: ArmKeyframe
    pairs: list[Pair]


Frame: TypeAlias = LocatedFrame[_Sighting | None]


class ArmModel:
    """The `Model` of a camera on an arm.

    `stay` learns from every picture, and `belief` takes its result whenever that can be trusted.
    """

    findings: tuple[Finding, ...] = ()
    fault = ""

    def __init__(
        self, settings: Settings, sizes: Array, limits: Array, description: HeadDescription
    ) -> None:
        blank = blank_stay(settings, sizes, limits, np.zeros(len(limits), bool), description)
        self._head = description
        self._most_keyframes = min(settings.keyframes, MOST_KEYFRAMES)
        self._takes_poses = is_bare_flange(description)
        prior = arm_prior(blank.prior, blank.belief.layout)
        belief = ArmBelief.from_fields(blank.belief.fields())
        self.stay = ArmStay(prior, belief, description.joints, description.camera)
        self.belief = self.stay.belief
        self.scene = scene_of(self.belief, [])
        self.gazes: dict[int, Gaze] = {}
        self.verified = False
        self.alarmed = False
        self.changes = 0
        self.change_notice = ""
        self._frames = 0
        self._fixations = 0
        self._failures = 0
        self._surprises = 0
        self._problem = ""

    @property
    def coverage(self) -> Coverage:
        keyframes = self.stay.keyframes
        empty = np.zeros(0)
        is_learning = self.alarmed or not self.belief.calibrated
        postures = [keyframe.trail[-1] for keyframe in keyframes]
        rotations = [keyframe.R_world_camera for keyframe in keyframes]
        return Coverage(
            postures=np.reshape(postures, (-1, len(self._head.joints))),
            R_world_camera=np.reshape(rotations, (-1, 3, 3)),
            pose_by_parameters=empty,
            pose_covariances=empty,
            textures=empty,
            fixations=self._fixations,
            failures=self._failures,
            problem=self._problem,
            linked=len(self.stay.linked),
            frames=self._frames,
            cause=self.stay.objection if is_learning and keyframes else "",
        )

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> Frame:
        at_rest = not posture_sigma.any()
        before = self.gazes.get(0)
        quality = view.quality
        sighting = None
        seen = None
        if at_rest and quality is Quality.GOOD:
            keyframe = self._keyframe(view, trail, base_pose)
            sighting = _Sighting(keyframe, self.stay.pairs_for(keyframe))
            quality = self._judge(sighting)
        if sighting and quality is Quality.GOOD and not self.stay.objection:
            seen = seen_turn(sighting.pairs, self.belief.lens)
        fixation = fixation_at(self.belief, trail, before, quality, seen)
        if at_rest:
            self.gazes[0] = fixation.gaze
        return LocatedFrame(view, fixation, at_rest, sighting)

    def adapt_to_changes(self, frame: Frame) -> None:
        quality = frame.fixation.quality
        pairs = frame.evidence.pairs if frame.evidence else []
        if quality is Quality.GOOD and pairs and not any(pair.holds for pair in pairs):
            quality = Quality.UNPLACED  # it is kept all the same, for a later one to match
        self._frames += 1
        self._failures = 0 if quality is Quality.GOOD else self._failures + 1
        self._problem = quality.value if self._failures else ""
        self._surprises = self._surprises + 1 if quality is Quality.DISPLACED else 0
        if self._surprises >= _SURPRISES:
            self.stay = self.stay.with_prior(
                replace(self.stay.next_prior(), suspicion=_SUSPICION_NATS)
            )
            self.alarmed = True
            self._fixations = 0
            self._surprises = 0
            self.changes += 1

    def accepts(self, frame: Frame) -> bool:
        """Returns whether a frame is good, is from a new pose, and was matched in this stay.

        The same posture again is no new sample of the motors.
        """
        keyframes = self.stay.keyframes
        sighting = frame.evidence
        if sighting is None or not frame.fixation.trusted:
            return False
        if keyframes and self.stay.repeats(sighting.keyframe):
            return False
        return all(pair.a in keyframes for pair in sighting.pairs)

    def update_alpha(self, frame: Frame) -> None:
        assert frame.evidence
        self._fixations += 1
        self.stay.keyframes.append(frame.evidence.keyframe)
        self.stay.join(frame.evidence.pairs)
        self.stay.refit()
        self._adopt()
        if len(self.stay.keyframes) >= self._most_keyframes:
            self.stay = self.stay.with_prior(self.stay.next_prior())

    def update_mosaic(self, frame: Frame) -> None:
        if not self.stay.objection:
            self.scene = scene_of(self.belief, self.stay.keyframes)

    def learn_all(self, pictures: Iterable[tuple[View, Array, Array | None]]) -> None:
        """Learns from pictures that are all at hand, each with its trail and its base's pose."""
        self.stay.keyframes += [self._keyframe(view, trail, pose) for view, trail, pose in pictures]
        for keyframe in self.stay.keyframes:
            self.stay.join(self.stay.pairs_for(keyframe))
        self._frames = len(self.stay.keyframes)
        self._fixations = len(self.stay.keyframes)
        self.stay.refit()
        self._adopt()
        self.scene = scene_of(self.belief, self.stay.keyframes)

    def assume(self, lens: Lens, index: int) -> None:
        """Takes a lens to start from, unless the arm is calibrated already."""
        if not self.belief.calibrated:
            self.stay.assume(lens)
            self.belief = self.stay.belief

    def corrections(self, middle: Array, sag: Array) -> Corrections:
        return Corrections.of_arm(Origins(self._head), self.belief, sag)

    def summary(self) -> list[Quantity]:
        """Returns the learned quantities, without those that are taken from the URDF as given."""
        quantities = summary(self.belief, self._head.joints, self._head.cameras)
        stated = tuple(self._head.joints) if self._takes_poses else ()
        hidden = " gain", " curvature", "misfit"
        return [
            quantity
            for quantity in quantities
            if not quantity.name.endswith(hidden) and not quantity.name.startswith(stated)
        ]

    def predicted_view(self, gaze: Gaze) -> Array:
        return painting.view_from(self.belief, self._photographs(), exp(gaze.pose))

    def locator(self) -> Locator:
        """Returns a locator that uses the motors alone: features are too slow for moving frames."""
        belief = self.belief
        before = self.gazes.get(0)

        def locate(view: View, trail: Array, posture_sigma: Array) -> Fixation:
            return fixation_at(belief, trail, before, view.quality)

        return locate

    def painter(self) -> Callable[[], Panorama]:
        belief = self.belief
        photographs = self._photographs()
        scene = self.scene
        return lambda: replace(painting.panorama(belief, photographs), scene=scene)

    def state(self) -> dict[str, Any]:
        return storing.state_of(self.belief, self.stay.next_prior(), self.scene)

    def restore(self, state: Mapping[str, Any]) -> None:
        if state["belief_calibrated"]:
            self.belief, prior, self.scene = storing.restored(state, self.belief, self.stay.prior)
            self.stay = ArmStay(prior, self.belief, self._head.joints, self._head.camera)
            self._fixations = int(state["fixations"])

    def _keyframe(self, view: View, trail: Array, base_pose: Array | None) -> ArmKeyframe:
        """Returns a new keyframe. Only the poses of a bare flange are used as its `base_pose`.

        A base that drives is no better known than its odometry, so it begins another stay.
        """
        pose = base_pose if self._takes_poses and base_pose is not None else np.eye(4)
        return ArmKeyframe.of(self.stay.belief, view, trail, pose)

    def _judge(self, sighting: _Sighting) -> Quality:
        """Returns the verdict on a picture, and sets `verified` if it tests the calibration."""
        belief = self.belief
        held = [pair for pair in sighting.pairs if pair.holds]
        if not held:
            is_frozen = any(
                len(pair.still) > max(len(pair.rows), LEAST_MATCHES) for pair in sighting.pairs
            )
            return Quality.STUCK if is_frozen else Quality.GOOD
        if self.alarmed or not belief.calibrated:
            return Quality.GOOD
        miss_px = np.median([checking.miss_px(pair, belief) for pair in held])
        if miss_px > _ONE_MOVE * checking.allowed_px(belief, sighting.keyframe.trail):
            self.verified = False
            return Quality.DISPLACED
        turns = [log(pair.a.R_world_camera.T @ pair.b.R_world_camera) for pair in held]
        if np.linalg.norm(turns, axis=1).max() > _VERIFYING_TURN_RAD:
            self.verified = True
        return Quality.GOOD

    def _adopt(self) -> None:
        """Takes over the stay's belief if it can be trusted, or if there is no other."""
        stay = self.stay
        if not stay.objection:
            self.belief = replace(stay.belief, calibrated=True)
            changes = [proposal for proposal in stay.adopted if proposal.group == CHANGE]
            self.change_notice = " and ".join(change.sentence for change in changes)
            self.verified = True
            self.alarmed = False
        elif not stay.prior.learned and not self.belief.calibrated:
            self.belief = stay.belief

    def _photographs(self) -> list[painting.Photograph]:
        """Returns the newest picture alone, since pictures from several places make no mosaic."""
        return [(keyframe.view, keyframe.R_world_camera) for keyframe in self.stay.keyframes[-1:]]
