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

# A fit explains the pictures if it explains this share of the witnesses, with no more motor noise:
_LEAST_SHARE = 0.7
_MOST_NOISE_RAD = np.radians(2.0)
_MOST_WOBBLE_RAD = np.radians(0.7)

# It is trusted if the mount and the focal length (as a share) are also known this well:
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
_UNCERTAIN = "the mount is still too uncertain: take more pictures, with wider turns"


class ArmStay:
    """The keyframes and pairs of one scene, and the belief that is fitted to them.

    `objection` says why that `belief` cannot be trusted, and is empty if it can.
    """

    def __init__(self, prior: Prior, head: ArmBelief, joints: Sequence[str], camera: str) -> None:
        """Starts from the prior. `head` gives only what is no parameter, such as the frame size."""
        self.prior = prior
        self.joints = joints
        self.camera = camera
        self.keyframes: list[ArmKeyframe] = []
        self.pairs: list[Pair] = []
        self.adopted: tuple[Proposal, ...] = ()
        self.objection = _TOO_FEW
        self._is_explained = False
        known = prior.gaussian(replace(head, mean=prior.stated.mean))
        self._start = replace(
            head,
            mean=known.mean,
            covariance=known.covariance,
            noise_variances=prior.noise.variances,
            noise_samples=prior.noise.samples,
        )
        self.belief = self._start
        self._selector = Selector()
        self._noise_px = _FIRST_NOISE_PX

    def with_prior(self, prior: Prior) -> ArmStay:
        """Returns an empty stay of the same arm, with another prior."""
        return ArmStay(prior, self.belief, self.joints, self.camera)

    def assume(self, lens: Lens) -> None:
        """Takes a lens that another calibration gave. The next fit starts from it."""
        self.prior = self.prior.with_lens(lens, self.belief.lens_entries)
        start = self._start.with_values(self.belief.lens_entries, lens.parameters)
        self._start = replace(start, lens_models=(lens.ros_model,))
        self.belief = self._start

    def next_prior(self) -> Prior:
        """Returns the next stay's prior."""
        if self.objection:
            return self.prior
        return marginalise(self.prior, self.belief, len(self.linked), 0)

    @property
    def linked(self) -> list[ArmKeyframe]:
        """The keyframes that are in a pair that holds."""
        ends = {end for pair in self._held_pairs for end in (pair.a, pair.b)}
        return [keyframe for keyframe in self.keyframes if keyframe in ends]

    @property
    def true_pairs(self) -> list[Pair]:
        """The pairs that hold, less those that the fit shows to join two look-alikes."""
        if not self._is_explained:
            return self._held_pairs
        return [pair for pair in self._held_pairs if self._explained_share(pair) > 1 / 2]

    def pairs_for(self, keyframe: ArmKeyframe) -> list[Pair]:
        """Matches a keyframe with the nearest others, unless it is paired with them already."""
        paired = {pair.b for pair in self.pairs if pair.a is keyframe}
        apart = self._apart_rad(keyframe)
        nearest = [self.keyframes[i] for i in np.argsort(apart) if apart[i] > _SAME_VIEW_RAD]
        return [Pair.of(other, keyframe) for other in nearest[:_PARTNERS] if other not in paired]

    def repeats(self, keyframe: ArmKeyframe) -> bool:
        """Returns whether a keyframe was taken from the same pose as one of the stay's."""
        return bool((self._apart_rad(keyframe) <= _SAME_VIEW_RAD).any())

    def join(self, pairs: Sequence[Pair]) -> None:
        """Adds pairs. A feature that stayed put in one is marked as carried, for all pairs."""
        self.pairs += pairs
        for pair in pairs:
            pair.a.is_carried[pair.still[:, 0]] = True
            pair.b.is_carried[pair.still[:, 1]] = True

    def refit(self) -> None:
        """Fits the belief to all pairs, if there are enough, and updates the `objection`."""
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
        """The starting belief with the camera mounted as drawn, where it stands for the flange."""
        layout = self.belief.layout
        return self._start.with_values(np.r_[layout.mount_turns, layout.mount_shifts], 0)

    @property
    def _held_pairs(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.holds]

    def _flange_poses(self) -> dict[ArmKeyframe, Array]:
        return dict(zip(self.keyframes, motor_poses(self.drawn, self.keyframes), strict=True))

    def _apart_rad(self, keyframe: ArmKeyframe) -> Array:
        poses = motor_poses(self._start, [keyframe, *self.keyframes])
        return apart_rad(poses[0], poses)[1:]

    def _start_over(self) -> None:
        """Restarts from the mount that the witnesses show, whatever was believed before."""
        head = self._start
        found = find_mounting(self._held_pairs, self._flange_poses(), head.lens)
        layout = head.layout
        mount = found.T_flange_camera
        head = head.with_values(layout.mount_turns, log(mount[:3, :3]))
        head = head.with_values(layout.mount_shifts, mount[:3, 3])
        head = head.with_values(layout.lenses[:, FOCAL], np.log(found.focal_px))
        noise = np.full_like(head.noise_variances, _FIRST_NOISE_RAD**2)
        self.belief = replace(head, noise_variances=noise)
        self._selector = Selector()
        self._noise_px = _FIRST_NOISE_PX
        self.adopted = tuple(row for row in self._table() if row.name == proposals.REMOUNT)
        for keyframe, pose in zip(self.keyframes, motor_poses(head, self.keyframes), strict=True):
            keyframe.place(pose)
            keyframe.is_fitted = False

    def _fit(self, choose: bool) -> None:
        """Adjusts the arm and all keyframes. With `choose`, it also selects the proposals."""
        keyframes = self.keyframes
        head = self.belief
        tracks = tracks_of(keyframes, self.pairs, head.lens)
        if len(tracks.firsts) < LEAST_MATCHES:
            self._is_explained = False
            return
        factor = TrackFactor(tracks, self._noise_px)
        rows = self._table()
        adopted_names = {proposal.name for proposal in self.adopted}
        adopted = tuple(row for row in rows if row.name in adopted_names)
        values = ArmValues.of(head, keyframes)
        fit = ArmFit.with_tracks(Explanation(self.prior, adopted), values, factor).settled()
        if choose:
            fit = self._selector.select(fit, rows, len(keyframes))
        self.adopted = fit.explanation.adopted
        head = cast(ArmBelief, fit.head)
        shared = _shared_errors(fit, len(self.linked))
        self.belief = replace(
            head, covariance=head.covariance + self._selector.uncertainty + shared
        )
        self._place(cast(ArmValues, fit.values), factor)
        noise_rad = np.sqrt(head.noise_variances)  # each servo's, and then the wobble
        is_quiet = max(noise_rad[:-1]) < _MOST_NOISE_RAD and noise_rad[-1] < _MOST_WOBBLE_RAD
        shares = [self._explained_share(pair) for pair in self._held_pairs]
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
        is_outlier = landmarks.misses_px > FITTED_SHARE * max(values.head.size)
        is_reliable = (landmarks.sigmas < _PLACED_SIGMA) & (tracks.summed(is_outlier) == 0)
        is_placed = is_reliable[tracks.landmark] & (distances > NEAREST_M)
        for index, keyframe in enumerate(self.keyframes):
            is_own = tracks.keyframe == index
            keyframe.R_world_camera = values.R_world_cameras[index]
            keyframe.position = values.positions[index]
            keyframe.is_fitted = is_own.sum() >= LEAST_MATCHES
            keyframe.landmarks = np.full_like(keyframe.landmarks, np.nan)
            keyframe.landmarks[tracks.feature[is_own & is_placed]] = places[is_own & is_placed]
        if is_placed.any():
            shown = np.unique(tracks.landmark[is_placed])
            typical_m = np.median(distances[is_placed])
            depths = np.c_[landmarks.places[shown] / typical_m, landmarks.sigmas[shown]]
            head = self.belief.with_values(self.belief.layout.inverse_depth, -np.log(typical_m))
            self.belief = replace(head, depths=depths.astype(np.float32))

    def _objection(self) -> str:
        """Returns the first reason not to trust the belief, or "" if there is none."""
        head = self.belief
        linked = self.linked
        if self._is_explained:
            linked = [keyframe for keyframe in self.keyframes if keyframe.is_fitted]
        has_enough = len(linked) >= _LINKED_TO_TRUST
        if not has_enough and len(linked) + 1 < len(self.keyframes):
            return _UNMATCHED
        if has_enough and not self._is_explained:
            mistake = self.misreading(misread_joints(self.drawn, self.keyframes, self.joints))
            if mistake:
                return mistake
        judged = linked or self.keyframes
        if self._is_explained:
            missing = missing_motion(motor_poses(head, judged), "camera")
        else:
            missing = missing_motion(motor_poses(self.drawn, judged), "flange")
        if missing:
            return missing
        if not has_enough:
            return _TOO_FEW
        if not self._is_explained:
            return _UNEXPLAINED
        is_uncertain = (
            head.mount_sigma_rad > _MOST_SIGMA_RAD
            or head.mount_sigma_m > _MOST_SIGMA_M
            or head.focal_sigma_share > _MOST_FOCAL_SIGMA
        )
        return _UNCERTAIN if is_uncertain else ""

    def _explained_share(self, pair: Pair) -> float:
        """Returns the share of a pair's witnesses that are inliers at the fitted poses."""
        lens = self.belief.lens
        poses = np.array([pair.a.T_world_camera, pair.b.T_world_camera])
        misses_px = pair.misses_px(pair.witnesses, lens, poses)
        return float(np.mean(misses_px < FITTED_SHARE * max(lens.size)))


def _shared_errors(fit: Fit, keyframes: int) -> Array:
    """Returns the covariance to add, for errors that neighbouring poses have in common."""
    covariance = fit.solution.posterior.covariance
    of_the_pictures = covariance @ fit.solution.measured.hessian @ covariance
    return np.asarray(max(keyframes / _INDEPENDENT_POSES - 1, 0) * of_the_pictures)
