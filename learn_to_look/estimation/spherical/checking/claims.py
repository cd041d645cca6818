"""Putting a calibration, or a robot's own URDF and CameraInfo, to the test of a few new moves.

Either is a claim about the head. It becomes the prior of a stay with those pictures, and fails if
a proposal that something differs wins, or if the moves land too far from where it puts them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.description.readings import AS_WRITTEN
from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.checking.moves import linked_moves
from learn_to_look.estimation.spherical.checking.predicting import Move
from learn_to_look.estimation.spherical.findings import findings
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.selection.proposals import CHANGE, LINKS
from learn_to_look.estimation.spherical.selection.starts import aligned_to_motors
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import CENTRE, FOCAL, RADIAL

_SUSPICION_NATS = 5.0  # whoever asks for a check suspects a change
_LEAST_MOVES = 3
_TELLING_RAD = np.radians(8)  # each joint must turn this far in one of the moves
# One sigma of what a good calibration may be off by:
_FOCAL_SIGMA = 0.002  # as a share of the focal length
_CENTRE_SIGMA = 0.002  # as a share of the frame's size
_RADIAL_SIGMA = 0.005
_SHARE_OF_ASSEMBLY = 0.1  # of the errors that a URDF is expected to have before it is calibrated
_TOO_FAR = 3.5  # times the miss that the servos' noise and backlash explain
_TOO_FEW = (
    "too few pictures match each other to check it: each should share half of its view with"
    " another, in a still room with detail"
)


@dataclass(frozen=True, eq=False)
class Claim:
    """A `head` that is to be checked, and a `stay` with no pictures whose prior holds just that."""

    name: str
    head: SphericalBelief
    stay: Stay
    has_lens: bool = True  # if not, it is given the one that the pictures show
    unlearned: Stay | None = None  # to find a mistake in, if it fails

    @classmethod
    def of_calibration(cls, name: str, stay: Stay) -> Claim:
        """Returns the claim that the head is as a stay has learned it."""
        prior = stay.next_prior(0)
        assert prior.learned
        learned = prior.learned.widened(stay.belief.layout.lenses[:, FOCAL], _FOCAL_SIGMA)
        prior = replace(prior, learned=learned, suspicion=_SUSPICION_NATS)
        return cls(name, stay.belief, stay.with_prior(prior))

    @classmethod
    def of_description(cls, name: str, blank: Stay) -> Claim:
        """Returns the claim that the head is as its URDF, and any stated lenses, describe it."""
        readings = blank.prior.readings
        assert readings
        prior = blank.prior.read_as(AS_WRITTEN)
        head = readings.applied_to(blank.with_prior(prior).belief, AS_WRITTEN)
        origins = readings.origins(AS_WRITTEN)
        layout = head.layout
        mean, covariance = origins.prior
        claimed = prior.gaussian(head).replaced(
            origins.entries, mean, _SHARE_OF_ASSEMBLY**2 * covariance
        )
        for lens, size in zip(layout.lenses, head.sizes, strict=True):
            if prior.states_lens(lens):
                claimed = _with_sure_lens(claimed, lens, size)
        stay = blank.with_prior(replace(prior, learned=claimed, suspicion=_SUSPICION_NATS), head)
        has_lens = all(map(prior.states_lens, layout.lenses))
        return cls(name, head.with_values(layout.half_backlash, 0), stay, has_lens, blank)


def check(claims: Sequence[Claim], pictures: Sequence[tuple[View, Array]]) -> list[Check]:
    """Checks each claim on the same moves. The first claim is relied on to link the pictures."""
    keyframes = linked_moves(pictures, claims[0].stay.belief)
    return [_judged(claim, keyframes) for claim in claims]


def _judged(claim: Claim, keyframes: Keyframes) -> Check:
    stay = _fitted(claim.stay, keyframes, (CHANGE, LINKS))
    if stay is None:
        return Check(claim.name, np.zeros(0), claim.head.focal_px, _TOO_FEW)
    room = stay.belief
    head = claim.head
    if not claim.has_lens:
        head = head.with_values(head.layout.lens, room.mean[head.layout.lens])
    keyframes_with_links = [keyframe for keyframe in stay.room.keyframes if keyframe.links]
    moves = [Move(holder, holder.links[0], room) for holder in keyframes_with_links]
    misses_px = np.array([move.miss_px(head) for move in moves])
    changes = " and ".join(proposal.sentence for proposal in stay.proposals)
    objection = f"the pictures look as if {changes}" if changes else ""
    miss_rad = np.sqrt(np.mean(misses_px**2)) / head.focal_px
    if not objection and miss_rad > _TOO_FAR * _explained_rad(claim, room):
        objection = "the moves land further off than the servos' noise and backlash explain"
    if objection and claim.unlearned:
        objection = _mistake(claim.unlearned, keyframes) or objection
    return Check(claim.name, misses_px, head.focal_px, objection or _untried(stay))


def _fitted(blank: Stay, linked: Keyframes, groups: Sequence[str] = ()) -> Stay | None:
    """Returns a stay that is fitted to a copy of the keyframes, or None if that fails.

    The patches were warped as some claim had it, so they are tracked again after a first fit.
    """
    stay = blank.with_prior(blank.prior)
    stay.room.keyframes = linked.copy()
    stay.room.fixations = len(linked.of(0))
    if linked.linked < _LEAST_MOVES:
        return None
    poses = np.array([keyframe.R_world_camera for keyframe in linked])
    poses = aligned_to_motors(Values(stay.belief, linked, poses), stay.belief).R_world_cameras
    for keyframe, pose in zip(stay.room.keyframes, poses, strict=True):
        keyframe.R_world_camera = pose
    if not stay.refit(groups=groups):
        return None
    for keyframe in stay.room.keyframes:
        stay.room.keyframes.relink(keyframe, replace(stay.belief, calibrated=False))
    stay.reconsider()
    is_fitted = stay.refit(groups=groups) and stay.room.keyframes.linked >= _LEAST_MOVES
    return stay if is_fitted else None


def _with_sure_lens(gaussian: Gaussian, lens: Array, size: Array) -> Gaussian:
    """Returns the Gaussian with one lens as certain as a good calibration leaves it."""
    entries = np.r_[lens[FOCAL], lens[CENTRE], lens[RADIAL]]
    sigmas = np.r_[_FOCAL_SIGMA, _CENTRE_SIGMA * size, _RADIAL_SIGMA, _RADIAL_SIGMA]
    return gaussian.replaced(entries, gaussian.mean[entries], np.diag(sigmas**2))


def _explained_rad(claim: Claim, room: SphericalBelief) -> float:
    """Returns the RMS miss of a move that noise at both ends and unclaimed backlash explain."""
    variance = 2 * claim.stay.prior.noise.variances.sum()
    if claim.unlearned:  # a URDF says nothing of backlash
        backlash = room.motors.gears.half_backlash - claim.head.motors.gears.half_backlash
        backlash_rad = backlash * room.motors.gains
        variance += backlash_rad @ backlash_rad
    return float(np.sqrt(variance))


def _mistake(unlearned: Stay, keyframes: Keyframes) -> str:
    """Returns what a calibration from scratch finds wrong with the URDF, if anything."""
    stay = _fitted(unlearned, keyframes)
    if stay is None:
        return ""
    mistakes = findings(replace(stay.belief, calibrated=True), stay.prior)
    return "; ".join(finding.sentence for finding in mistakes)


def _untried(stay: Stay) -> str:
    """Returns a sentence if some joint has not moved enough to show its errors."""
    keyframes = stay.room.keyframes
    moves = [
        holder.trail[-1] - link.partner.trail[-1] for holder in keyframes for link in holder.links
    ]
    moved_rad = np.abs(moves).max(0) * stay.belief.motors.gains
    enough_rad = min(_TELLING_RAD, stay.belief.lens.view_rad.min() / 4)
    still = [name for name, rad in zip(stay.joints, moved_rad, strict=True) if rad < enough_rad]
    if still:
        return f"it cannot be checked, since {' and '.join(still)} hardly moved between pictures"
    return ""
