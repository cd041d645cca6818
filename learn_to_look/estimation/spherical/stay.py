"""A stay: the pictures taken while the base stood in one place, and the head that explains them."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depth_camera import has_depth, is_misaligned
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.graph.factors.landmarks import Expansions
from learn_to_look.estimation.spherical.graph.marginalise import marginalise
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.estimation.spherical.room.movers import mark_movers
from learn_to_look.estimation.spherical.selection.balance import rebalanced
from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit, Proposal
from learn_to_look.estimation.spherical.selection.proposals import (
    READING,
    offset_compensation,
    table,
)
from learn_to_look.estimation.spherical.selection.select import Selector
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.gears import travelled
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

RECENT = 6  # pictures of each camera that are kept while none can be built on
_FITTED_ONE_BY_ONE = 9  # keyframes; after so many, pictures that are as expected may wait for a fit
_UNFITTED_SHARE = 0.3  # of the keyframes beyond those: so many pictures may be waiting
_EXPECTED_CHI2 = 12.0  # a picture that the motor model misses by less is as expected
_SURELY_SETTLED = 2  # the last pictures of a base that has come to rest; others may be from before
# One sigma of the focal length, over the lens's offset times an inverse depth:
_FOCAL_SIGMA_BY_OFFSET = 0.2
_USUAL_PARALLAX = 0.012  # the least of that product that is allowed for, once any shows
_LINKED_TO_CHOOSE = 3  # keyframes; fewer fit anything
_LINKED_TO_TRUST = 6  # fewer can agree on a false match
_AXIS_SIGMA_TO_TRUST = 0.03  # of the gain: a look then lands well within the picture's middle
_PREDICTIONS = 2  # pictures in a row that a head must predict before their fit, to be trusted
# A prediction counts if it misses by less than either of these shares:
_WITHIN_TURN = 0.15  # of the turn from the picture's partner
_WITHIN_VIEW = 0.02  # of the field of view


class Stay:
    """The pictures that were taken from one place of the base, and the fit to them.

    The `prior` holds all that earlier stays have taught, and the `belief` this one's too.

    `adopted` names the proposals that the belief takes to be true.
    """

    def __init__(
        self,
        prior: Prior,
        head: SphericalBelief,
        settings: Settings,
        joints: Sequence[str],
        cameras: Sequence[str],
    ) -> None:
        """Takes from `head` only what is not a parameter, such as the frames' sizes."""
        self.prior = prior
        self.room = RoomMap(settings.keyframes)
        self.adopted: Collection[str] = ()
        self.settings = settings
        self.joints = tuple(joints)
        self.cameras = tuple(cameras)
        known = prior.learned or prior.stated
        head = replace(head, mean=known.mean, covariance=known.covariance, depths=NO_DEPTHS)
        head = replace(head, depth_uncertainty=np.zeros(1), metric=prior.is_metric)
        start = prior.gaussian(head)
        self.belief = replace(
            head,
            mean=start.mean,
            covariance=start.covariance,
            noise_variances=prior.noise.variances,
            noise_samples=prior.noise.samples,
            rooms_inverse_depth=head.inverse_depth if prior.learned else 0.0,
        )
        self._expansions: Expansions = {}
        self._unfitted = 0.0  # pictures since the last fit
        self._selector = Selector()
        self._predicted = deque([False], _PREDICTIONS)

    def with_prior(self, prior: Prior, head: SphericalBelief | None = None) -> Stay:
        """Returns another stay of the same head, with no pictures yet."""
        return Stay(prior, head or self.belief, self.settings, self.joints, self.cameras)

    def next_prior(self, points: int) -> Prior:
        """Returns the prior for the next stay, which begins after so many known points."""
        if self._is_base_moving and self.prior.learned:  # such pictures could only mislead
            return replace(self.prior, points_before=points)
        return marginalise(self.prior, self.belief, self.room.keyframes.linked, points)

    @property
    def proposals(self) -> list[Proposal]:
        """The proposals that are adopted."""
        if not self.adopted:
            return []
        rows = table(self.prior, self.belief, self.joints, self.cameras)
        return [proposal for proposal in rows if proposal.name in self.adopted]

    @property
    def _is_base_moving(self) -> bool:
        """Whether the base seems to move between the pictures."""
        return any(proposal.moves_base for proposal in self.proposals)

    def predict(self, view: View, trail: Array, posture_sigma: Array) -> Prediction:
        """Returns where the motors should have put a picture among the keyframes."""
        room = self.room
        return Prediction(self.belief, room.keyframes, room.mosaic, view, trail, posture_sigma)

    def anchor(self, view: View, trail: Array) -> None:
        """Keeps a picture as an unlinked keyframe, and drops all but the last few.

        Until two pictures have matched, any of the last few may be the one to build on.
        """
        keyframes = self.room.keyframes
        keyframes.drop(keyframes[: 1 - RECENT])
        self._refer_to(trail)
        keyframes.append(Keyframe.expected(self.belief, view, trail))
        self.room.redraw(keyframes[-1:], self.belief)

    def add(self, view: View, trail: Array, R_world_camera: Array, links: list[Link]) -> bool:
        """Keeps a picture as a keyframe and refits. Returns False if it added nothing."""
        keyframes = self.room.keyframes
        calibrated = self.belief.calibrated
        if view.camera == 0:
            self.room.fixations += 1
        starting = not keyframes.linked and not calibrated
        if starting and not links:
            self.anchor(view, trail)
            return False
        own = keyframes.of(view.camera)
        if own and np.array_equal(own[-1].trail, trail):
            return False  # the same move again is no new sample of the motors
        if starting:
            keyframes.drop(other for other in keyframes if other is not links[0].partner)
            self._refer_to(links[0].partner.trail)
        keyframe = Keyframe.expected(self.belief, view, trail)
        if links:
            self._predicted.append(
                _is_near(keyframe, R_world_camera, links[0].partner, self.belief)
            )
        keyframe.R_world_camera = R_world_camera
        keyframe.links = [link for link in links if link.partner in keyframes]
        keyframes.append(keyframe)
        if not calibrated:  # the patches need a good lens
            self.refit(choose=False)
        keyframes.relink(keyframe, self.belief, from_scratch=not calibrated)
        keyframes.thin_to(self.settings.keyframes, view.camera)
        if stale := keyframes.stalest(self.belief):
            keyframes.relink(stale, self.belief)
        before = self.belief
        was_base_moving = self._is_base_moving
        if self._can_wait(keyframe):
            partner = keyframe.links[0].partner
            keyframe.pose_covariance = partner.pose_covariance
            keyframe.motor_error_covariance = partner.motor_error_covariance
        elif not self.refit():
            self.room.keyframes.drop([keyframe])
            return False
        if self.settings.live and (was_base_moving or self._is_base_moving):
            self._wait_for_the_base(before, was_base_moving)
        return True

    def _wait_for_the_base(self, before: SphericalBelief, was_base_moving: bool) -> None:
        """Keeps only the last few pictures, which will show when the base stands still again.

        If a long stay has only just begun to move, what it knew `before` goes into the prior.
        """
        keyframes = self.room.keyframes
        cameras = self.belief.camera_count
        kept = RECENT - 1 if self._is_base_moving else _SURELY_SETTLED
        if before.calibrated and not was_base_moving and keyframes.linked > 2 * RECENT * cameras:
            self.prior = marginalise(self.prior, before, keyframes.linked, self.prior.points_before)
            self.belief = before
            self.adopted = ()
            kept = 1
        self._keep_last(kept)

    def _keep_last(self, fixations: int) -> None:
        keyframes = self.room.keyframes
        unwanted = keyframes[: -fixations * self.belief.camera_count]
        self.room.discarded += len(Keyframes(unwanted).of(0))
        keyframes.drop(unwanted)
        self.reconsider()

    def take_stated_offset(self) -> None:
        """Replaces the lens's offset by the stated one, which differs from that learned with."""
        offsets = self.belief.layout.offsets
        stated = self.prior.stated
        if learned := self.prior.learned:
            learned = learned.held(offsets, stated.mean[offsets])
            learned = learned.widened(offsets, np.diag(stated.covariance)[offsets] ** 0.5)
            for entries, sigmas in offset_compensation(self.belief):
                learned = learned.widened(entries, sigmas)
            self.prior = replace(self.prior, learned=learned)
        parallax = self.belief.layout.parallax
        self.belief = self.belief.with_values(parallax, stated.mean[parallax])
        if self.room.keyframes:
            self.refit()

    def reconsider(self) -> None:
        """Gives every proposal another try, with the next picture."""
        self._unfitted = np.inf
        self._selector.forget()

    def refit(self, choose: bool = True, groups: Collection[str] = ()) -> Fit | None:
        """Fits the head and all keyframes together and, if `choose`, selects among proposals.

        With `groups`, only the proposals of those groups are considered. Returns None if the fit
        fails numerically, and the belief then stays as it was.
        """
        self._check_depth()
        keyframes = self.room.keyframes
        head = rebalanced(self.belief, self.room.keyframes)
        is_metric = self.prior.is_metric or has_depth(head, keyframes)
        head = replace(head, travelled=travelled(keyframes[-1].trail), metric=is_metric)
        rows = table(self.prior, head, self.joints, self.cameras)
        explanation = Explanation(self.prior, tuple(p for p in rows if p.name in self.adopted))
        poses = np.array([keyframe.R_world_camera for keyframe in keyframes])
        values = Values(head, keyframes, poses)
        try:
            fit = Fit.of(explanation, values, self._expansions)
            is_due = self._selector.is_due(fit, self.room.fixations)
            if keyframes.linked < _LINKED_TO_CHOOSE:  # until a mistake is found, few pictures match
                groups = [READING]
            if groups:
                rows = [proposal for proposal in rows if proposal.group in groups]
            if choose and rows:
                fit = self._selector.select(fit, rows, self.room.fixations)
            belief = fit.place_keyframes()
        except np.linalg.LinAlgError:
            return None
        self.room.keyframes = keyframes if fit.values.keyframes is keyframes else fit.keyframes
        self._expansions = fit.expansions
        self._unfitted = 0
        if fit.values.unsettled and self.settings.live:
            self._keep_last(_SURELY_SETTLED)
        mark_movers(self.room.keyframes)
        self.prior = fit.explanation.prior
        self.adopted = [p.name for p in fit.explanation.adopted]
        if self.prior.readings and not self.prior.learned:
            others = (name for name in self.prior.readings if name != belief.reading)
            belief = replace(belief, rival_readings=self._selector.rivals(others))
        uncertainty = self._depth_uncertainty(belief)
        self.belief = replace(
            belief,
            covariance=belief.covariance
            + self._selector.uncertainty
            + np.outer(uncertainty, uncertainty),
            depth_uncertainty=uncertainty,
            tempering=fit.dispersion if choose and is_due else belief.tempering,
            calibrated=belief.calibrated or (choose and self._is_sound(fit)),
        )
        return fit

    def without(self, keyframe: Keyframe) -> SphericalBelief | None:
        """Returns the belief that the other keyframes give, with the same proposals."""
        twin = self.with_prior(self.prior)
        index = self.room.keyframes.index(keyframe)
        twin.belief = self.belief
        twin.adopted = self.adopted
        twin._expansions = self._expansions
        twin.room.keyframes = self.room.keyframes.copy()
        twin.room.keyframes.drop([twin.room.keyframes[index]])
        return twin.belief if twin.refit(choose=False) else None

    def _check_depth(self) -> None:
        """Notes whether the newest depth images are aligned to their pictures.

        When they become aligned, the older ones are dropped, since those may not have been.
        """
        keyframes = self.room.keyframes
        belief = self.belief
        verdict = is_misaligned(belief, keyframes[-RECENT:]) if belief.calibrated else None
        if verdict is None or verdict == belief.is_depth_misaligned:
            return
        if not verdict:
            for keyframe in keyframes[: -RECENT // 2]:
                keyframe.view.depth_m = None
        self.belief = replace(belief, is_depth_misaligned=verdict)
        self._expansions = {}
        self.reconsider()

    def _can_wait(self, keyframe: Keyframe) -> bool:
        """Counts a new keyframe as unfitted, and returns whether its fit can be put off.

        A picture that is as expected adds little to a long stay, so a few are fitted at once.
        """
        self._unfitted += 1
        later = self.room.keyframes.linked - _FITTED_ONE_BY_ONE
        if self._unfitted >= _UNFITTED_SHARE * later:
            return False
        if self.room.fixations >= self._selector.next_length:
            return False
        if not (keyframe.links and self.settings.live and self.belief.calibrated):
            return False
        if self.belief.motors.gears.creep.any():  # creep needs the travel to be up to date
            return False
        expected = self.belief.of(keyframe.view.camera).expect(keyframe.trail)
        error = log(exp(expected.pose).T @ keyframe.R_world_camera)
        return mahalanobis2(error, expected.covariance) < _EXPECTED_CHI2

    def _depth_uncertainty(self, belief: SphericalBelief) -> Array:
        """Returns one sigma of all parameters together, for the error of the depths' prior.

        Without a metric scale the focal length depends on that prior, which no room quite follows.
        """
        if belief.metric or self.prior.learned:
            return np.zeros(len(belief.mean))
        parallax = np.linalg.norm(belief.motors.chain.pivots, axis=1).max() * belief.inverse_depth
        if parallax:
            parallax = np.hypot(parallax * np.hypot(1, belief.depth_spread), _USUAL_PARALLAX)
        by_focal = belief.covariance[FOCAL] / belief.covariance[FOCAL, FOCAL]
        return np.asarray(_FOCAL_SIGMA_BY_OFFSET * parallax * by_focal)

    def _is_sound(self, fit: Fit) -> bool:
        """Returns whether a fit is good enough for the head to count as calibrated."""
        linked = min(fit.keyframes.of(camera).linked for camera in range(fit.head.camera_count))
        known = fit.head.axis_sigma.max() < _AXIS_SIGMA_TO_TRUST and all(self._predicted)
        return bool(known and linked >= _LINKED_TO_TRUST and not fit.explanation.moves_base)

    def _refer_to(self, trail: Array) -> None:
        """Makes the trail's end the reference posture, unless a URDF or a calibration fixes it.

        Axes that are still unknown are best learned around the posture where learning starts.
        """
        if not (self.belief.described or self.belief.calibrated):
            self.belief = replace(self.belief, reference_posture=trail[-1])


def _is_near(expected: Keyframe, pose: Array, partner: Keyframe, belief: SphericalBelief) -> bool:
    """Returns whether the motor model predicted the pose that a picture was found at."""
    poses = np.array([expected.R_world_camera, partner.R_world_camera])
    miss_rad, turn_rad = np.linalg.norm(log(pose.T @ poses), axis=1)
    return bool(miss_rad < max(_WITHIN_TURN * turn_rad, _WITHIN_VIEW * belief.lens.view_rad.max()))
