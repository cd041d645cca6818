"""An arm's stay: pictures of one scene that stands still, and the arm that explains them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from learn_to_look.estimation.spherical.arm import proposals
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.fit import ArmFit, ArmValues
from learn_to_look.estimation.spherical.arm.misreadings import likeliest_misreading, misread_joints
from learn_to_look.estimation.spherical.arm.motion import missing_motion
from learn_to_look.estimation.spherical.arm.mounting import find_mounting
from learn_to_look.estimation.spherical.arm.pairs import (
    LEAST_MATCHES,
    NEAREST_M,
    ArmKeyframe,
    Pair,
    apart_rad,
    motor_poses,
)
from learn_to_look.estimation.spherical.arm.tracks import FITTED_SHARE, tracks_of
from learn_to_look.estimation.spherical.graph.factors.tracks import TrackFactor
from learn_to_look.estimation.spherical.graph.marginalise import marginalise
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit, Proposal
from learn_to_look.estimation.spherical.selection.select import Selector
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import FOCAL, Lens
from learn_to_look.geometry.rotations import log

_SAME_VIEW_RAD = np.radians(1)  # a picture from this near another adds nothing to it
_PARTNERS = 5  # the nearest keyframes, that a picture is matched with
_LINKED_TO_FIT = 4
_LINKED_TO_TRUST = 7
_FIRST_NOISE_PX = 0.5
_LEAST_NOISE_PX = 0.03
_FIRST_NOISE_RAD = np.radians(0.5)  # of the motors, so that the first fit follows the pictures
_INDEPENDENT_POSES = 6  # an arm errs smoothly, so that more of its poses do not average out
_PLACED_SIGMA = 0.05  # of its distance: a landmark that is known this well is shown and used
# A fit is trusted if it explains this share of the witnesses, with motors no noisier than this:
_LEAST_SHARE, _MOST_NOISE_RAD, _MOST_WOBBLE_RAD = 0.7, *np.radians([2.0, 0.7])
_MOST_SIGMA_RAD = np.radians(1.5)
_MOST_SIGMA_M = 0.02
_MOST_FOCAL_SIGMA = 0.02

_UNMATCHED = (
    "too few pictures match each other: point the camera at a cluttered scene that stands still,"
    " and keep half of it in view from one picture to the next"
)
_TOO_FEW = f"it needs pictures from at least {_LINKED_TO_TRUST} poses"
_UNEXPLAINED = (
    "no mount of the camera explains the pictures by the arm's poses: check that those are right"
    " and of the same moments, and that the scene stands still and shows more than a pattern"
)
_VAGUE = "the mount is still too uncertain: take more pictures, with wider turns"


class ArmStay:
    """`objection` says why its `belief` cannot be trusted, and is empty if it can."""

    def __init__(self, prior: Prior, head: ArmBelief, joints: Sequence[str], camera: str) -> None:
        """Of `head` it takes only what is no parameter, such as the frames' size."""
        self.prior = prior
        self.joints = joints
        self.camera = camera
        self.keyframes: list[ArmKeyframe] = []
        self.pairs: list[Pair] = []
        self.adopted: tuple[Proposal, ...] = ()
        self.objection = _TOO_FEW
        self._is_explained = False
        known = prior.gaussian(replace(head, mean=prior.stated.mean))
        self.belief = self._start = replace(
            head,
            mean=known.mean,
            covariance=known.covariance,
            noise_variances=prior.noise.variances,
            noise_samples=prior.noise.samples,
        )
        self._selector = Selector()
        self._noise_px = _FIRST_NOISE_PX

    def anew(self, prior: Prior) -> ArmStay:
        return ArmStay(prior, self.belief, self.joints, self.camera)

    def assume(self, lens: Lens) -> None:
        """A lens that another calibration gave. The next fit starts from it."""
        self.prior = self.prior.with_lens(lens, self.belief.lens_entries)
        start = self._start.with_values(self.belief.lens_entries, lens.parameters)
        self.belief = self._start = replace(start, lens_models=(lens.ros_model,))

    def legacy(self) -> Prior:
        """Returns the next stay's prior."""
        if self.objection:
            return self.prior
        return marginalise(self.prior, self.belief, len(self.linked), 0)

    @property
    def linked(self) -> list[ArmKeyframe]:
        ends = {end for pair in self.pairs if pair.holds for end in (pair.a, pair.b)}
        return [each for each in self.keyframes if each in ends]

    @property
    def true_pairs(self) -> list[Pair]:
        """Those that hold, less those that its fit shows to join two look-alikes."""
        held = [each for each in self.pairs if each.holds]
        return [p for p in held if not self._is_explained or self._explained_share(p) > 1 / 2]

    def pairs_for(self, keyframe: ArmKeyframe) -> list[Pair]:
        """Returns its pairs with the nearest other keyframes, but for those that it has."""
        paired = {pair.b for pair in self.pairs if pair.a is keyframe}
        apart = self._apart_rad(keyframe)
        nearest = [self.keyframes[i] for i in np.argsort(apart) if apart[i] > _SAME_VIEW_RAD]
        return [Pair.of(each, keyframe) for each in nearest[:_PARTNERS] if each not in paired]

    def repeats(self, keyframe: ArmKeyframe) -> bool:
        """Whether it was taken from where a keyframe was."""
        return bool((self._apart_rad(keyframe) <= _SAME_VIEW_RAD).any())

    def join(self, pairs: Sequence[Pair]) -> None:
        """What stayed put between two pictures is left out of all."""
        self.pairs += pairs
        for pair in pairs:
            pair.a.is_carried[pair.still[:, 0]] = True
            pair.b.is_carried[pair.still[:, 1]] = True

    def refit(self) -> None:
        linked = len(self.linked)
        if linked >= _LINKED_TO_FIT:
            try:
                if not self._is_explained:
                    self._start_over()
                    self._fit(choose=False)  # it places the keyframes, so that more can be matched
                self._fit(choose=linked >= _LINKED_TO_TRUST)
            except np.linalg.LinAlgError:
                self.belief = self._start
                self._is_explained = False
        self.objection = self._objection()

    def misreading(self, others: Mapping[str, Array]) -> str:
        """Returns the name of other poses of the flange, if those explain the pictures better."""
        return likeliest_misreading(self._flange_poses(), others, self.pairs, self._start.lens)

    @property
    def drawn(self) -> ArmBelief:
        """With the camera mounted as it is drawn, which stands for the flange."""
        layout = self.belief.layout
        return self._start.with_values(np.r_[layout.mount_turns, layout.mount_shifts], 0)

    def _flange_poses(self) -> dict[ArmKeyframe, Array]:
        return dict(zip(self.keyframes, motor_poses(self.drawn, self.keyframes), strict=True))

    def _apart_rad(self, keyframe: ArmKeyframe) -> Array:
        poses = motor_poses(self._start, [keyframe, *self.keyframes])
        return apart_rad(poses[0], poses)[1:]

    def _start_over(self) -> None:
        """From the mount that the witnesses show, whatever was believed before."""
        pairs = [each for each in self.pairs if each.holds]
        head = self._start
        found = find_mounting(pairs, self._flange_poses(), head.lens)
        layout = head.layout
        mount = found.T_flange_camera
        head = head.with_values(layout.mount_turns, log(mount[:3, :3]))
        head = head.with_values(layout.mount_shifts, mount[:3, 3])
        head = head.with_values(layout.lenses[:, FOCAL], np.log(found.focal_px))
        noise = np.full_like(head.noise_variances, _FIRST_NOISE_RAD**2)
        self.belief = replace(head, noise_variances=noise)
        self._selector = Selector()
        self._noise_px = _FIRST_NOISE_PX
        self.adopted = tuple(each for each in self._table() if each.name == proposals.REMOUNT)
        for keyframe, pose in zip(self.keyframes, motor_poses(head, self.keyframes), strict=True):
            keyframe.place(pose)
            keyframe.is_fitted = False

    def _fit(self, choose: bool) -> None:
        keyframes = self.keyframes
        head = self.belief
        tracks = tracks_of(keyframes, self.pairs, head.lens)
        if len(tracks.firsts) < LEAST_MATCHES:
            self._is_explained = False
            return
        factor = TrackFactor(tracks, self._noise_px)
        rows = self._table()
        adopted = tuple(row for row in rows if row.name in {each.name for each in self.adopted})
        values = ArmValues.of(head, keyframes)
        fit = ArmFit.with_tracks(Explanation(self.prior, adopted), values, factor).settled()
        if choose:
            fit = self._selector.select(fit, rows, len(keyframes))
        self.adopted = fit.explanation.adopted
        head = cast(ArmBelief, fit.head)
        covariance = (
            head.covariance + self._selector.uncertainty + _shared_errors(fit, len(self.linked))
        )
        self.belief = replace(head, covariance=covariance)
        self._place(cast(ArmValues, fit.values), factor)
        *servos_rad, wobble_rad = np.sqrt(head.noise_variances)
        is_quiet = max(servos_rad) < _MOST_NOISE_RAD and wobble_rad < _MOST_WOBBLE_RAD
        shares = [self._explained_share(each) for each in self.pairs if each.holds]
        self._is_explained = bool(is_quiet and np.mean(shares) >= _LEAST_SHARE)

    def _table(self) -> list[Proposal]:
        return proposals.table(self.prior, self.belief, self.joints, self.camera)

    def _place(self, values: ArmValues, factor: TrackFactor) -> None:
        """Gives each keyframe its pose and its landmarks."""
        landmarks = factor.landmarks(values)
        tracks = factor.tracks
        self._noise_px = max(landmarks.noise_px, _LEAST_NOISE_PX)
        places = landmarks.places[tracks.landmark]
        distances = np.linalg.norm(places - values.positions[tracks.keyframe], axis=1)
        is_off = tracks.summed(landmarks.misses_px > FITTED_SHARE * max(values.head.size)) > 0
        is_placed = ((landmarks.sigmas < _PLACED_SIGMA) & ~is_off)[tracks.landmark]
        is_placed &= distances > NEAREST_M
        for index, keyframe in enumerate(self.keyframes):
            its = tracks.keyframe == index
            keyframe.R_world_camera = values.R_world_cameras[index]
            keyframe.position = values.positions[index]
            keyframe.is_fitted = its.sum() >= LEAST_MATCHES
            keyframe.landmarks = np.full_like(keyframe.landmarks, np.nan)
            keyframe.landmarks[tracks.feature[its & is_placed]] = places[its & is_placed]
        if is_placed.any():
            shown = np.unique(tracks.landmark[is_placed])
            typical_m = np.median(distances[is_placed])
            depths = np.c_[landmarks.places[shown] / typical_m, landmarks.sigmas[shown]]
            head = self.belief.with_values(self.belief.layout.inverse_depth, -np.log(typical_m))
            self.belief = replace(head, depths=depths.astype(np.float32))

    def _objection(self) -> str:
        head = self.belief
        linked = self.linked
        if self._is_explained:
            linked = [each for each in self.keyframes if each.is_fitted]
        if len(linked) < _LINKED_TO_TRUST and len(linked) + 1 < len(self.keyframes):
            return _UNMATCHED
        is_suspect = not self._is_explained and len(linked) >= _LINKED_TO_TRUST
        others = misread_joints(self.drawn, self.keyframes, self.joints) if is_suspect else {}
        if mistake := self.misreading(others):
            return mistake
        arm, frame = (head, "camera") if self._is_explained else (self.drawn, "flange")
        if missing := missing_motion(motor_poses(arm, linked or self.keyframes), frame):
            return missing
        if len(linked) < _LINKED_TO_TRUST:
            return _TOO_FEW
        is_vague = head.mount_sigma_rad > _MOST_SIGMA_RAD or head.mount_sigma_m > _MOST_SIGMA_M
        if not self._is_explained:
            return _UNEXPLAINED
        return _VAGUE if is_vague or head.focal_sigma_share > _MOST_FOCAL_SIGMA else ""

    def _explained_share(self, pair: Pair) -> float:
        """Of its witnesses."""
        lens = self.belief.lens
        poses = np.array([pair.a.T_world_camera, pair.b.T_world_camera])
        misses_px = pair.misses_px(pair.witnesses, lens, poses)
        return float(np.mean(misses_px < FITTED_SHARE * max(lens.size)))


def _shared_errors(fit: Fit, keyframes: int) -> Array:
    """Returns the covariance to add, for errors that neighbouring poses have in common."""
    covariance = fit.solution.posterior.covariance
    of_the_pictures = covariance @ fit.solution.measured.hessian @ covariance
    return np.asarray(max(keyframes / _INDEPENDENT_POSES - 1, 0) * of_the_pictures)
