"""How the learning went, fixation by fixation: what the paper's figures 5 and 6 are drawn from."""

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Fixation, Panorama
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.rotations import log
from learn_to_look.learner import Learner

# Of 400 fixations, the paper shows the mosaic after 25, 50, 75, 100, 200 and at the end.
_MILESTONES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 1 / 2)
_SAME_POSTURE = 0.03  # of the whole travel: in so short a step, backlash and noise hide the gain
_MOST_FOCAL_SIGMA = 0.01  # of the focal length: one row of real photographs was ten sigmas off


@dataclass(frozen=True)
class Step:
    """One fixation, and the posterior mean after it."""

    fixation: Fixation
    alpha: Array


class History:
    """Every fixation of a run, and the mosaic at five points of its expected `length`."""

    def __init__(self, length: int) -> None:
        self.steps: list[Step] = []
        self.mosaics: dict[int, Panorama] = {}  # by the count of steps
        self._milestones = {round(share * length) for share in _MILESTONES}

    def note(self, learner: Learner, fixation: Fixation) -> None:
        """Records a fixation that the learner has just been given."""
        self.steps.append(Step(fixation, learner.belief.mean))
        if len(self.steps) in self._milestones and learner.fixations:
            self.mosaics[len(self.steps)] = learner.panorama()


@dataclass(frozen=True)
class Run:
    """A learner with its history, and the name of each picture it could not use, with the reason.

    `joints` names the set-points, `notes` say what was read, and an `objection` is a reason, known
    only to the reader of the pictures, not to trust the result.
    """

    learner: Learner
    history: History
    unused: tuple[tuple[str, str], ...] = ()
    joints: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    objection: str = ""

    @property
    def has_result(self) -> bool:
        """Whether the result is worth keeping."""
        return not self.refusal

    @property
    def gain(self) -> float:
        """The camera's turn in radians per unit of set-point, by the pictures alone.

        It is the median over pairs of neighbouring postures, or 0 if the head never moved.
        """
        coverage = self.learner.coverage
        apart = np.linalg.norm(coverage.postures[:, None] - coverage.postures, axis=-1)
        if not apart.any():
            return 0.0
        apart[apart <= apart.max() * _SAME_POSTURE] = np.inf
        poses = coverage.R_world_camera
        nearest = apart.argmin(axis=1)
        turns = np.linalg.norm(log(transposed(poses) @ poses[nearest]), axis=1)
        return float(np.median(turns / apart.min(axis=1)))

    @property
    def refusal(self) -> str:
        """The reason why there is no result, or "".

        That is a mistake in the set-up, or pictures that do not determine even the lens.
        """
        learner = self.learner
        if self.objection:
            return self.objection
        if learner.calibrated:
            return learner.export_refusal
        if learner.is_arm:
            return learner.coverage.cause or "the arm is not calibrated yet"
        gazes = [step.fixation.gaze for step in self.history.steps]  # a saved calibration has none
        if learner.fixations < 2 or (gazes and not any(gaze.registered for gaze in gazes)):
            return "no two pictures matched"
        if gazes and not np.ptp([gaze.posture for gaze in gazes], axis=0).any():
            return "the only pictures that matched were taken at the same angles"
        belief = learner.belief
        if isinstance(belief, SphericalBelief):
            is_determined = _focal_sigma_given_parallax(belief) < _MOST_FOCAL_SIGMA  # not if NaN
            if not is_determined:
                return "too few pictures overlap to determine the lens"
        return ""


def _focal_sigma_given_parallax(belief: SphericalBelief) -> float:
    """Returns the sigma of the log focal length, conditional on the parallax.

    This is the part of its uncertainty that more overlap can lessen.
    """
    parallax = np.r_[belief.layout.parallax]
    cross_covariance = belief.covariance[FOCAL, parallax]
    parallax_covariance = belief.covariance[np.ix_(parallax, parallax)]
    explained = cross_covariance @ np.linalg.pinv(parallax_covariance) @ cross_covariance
    return float(np.sqrt(belief.covariance[FOCAL, FOCAL] - explained))
