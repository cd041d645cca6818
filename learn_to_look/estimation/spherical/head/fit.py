"""One explanation of a room's pictures, and what it leaves unexplained."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.bundle import refine
from learn_to_look.estimation.spherical.head.factors import Factors
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.estimation.spherical.room.keyframes import Keyframes

SUSPECT_MISFIT = 0.0005  # a tenth of a pixel of VGA over a usual move; sound fits leave far less
_SUSPECT_NOISE_RAD = np.radians(0.2)  # about a hobby servo's
_CLEARLY_LESS = 0.7  # of what was unexplained; chance and one more parameter gain less
_LINKS_KEPT = 0.7  # an explanation may not win by dropping the evidence
_SETTLING_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    belief: SphericalBelief
    prior: Prior
    keyframes: Keyframes

    @property
    def noise_rad(self) -> float:
        return float(np.sqrt(self.belief.noise_variances.max()))

    @property
    def noisy(self) -> bool:
        return bool(self.noise_rad > _SUSPECT_NOISE_RAD)

    @property
    def suspect(self) -> bool:
        return self.noisy or self.belief.misfit > SUSPECT_MISFIT

    def misfit(self, share: float) -> float:
        """What this share of the links leave unexplained at most."""
        belief, keyframes = self.belief, self.keyframes
        poses = np.array([each.R_world_camera for each in keyframes])
        return Factors(belief, keyframes, poses, kinematics_of(belief, keyframes)).misfit(share)

    def beats(self, other: Fit) -> bool:
        noise = self.noise_rad / other.noise_rad
        misfit = (self.belief.misfit + SUSPECT_MISFIT) / (other.belief.misfit + SUSPECT_MISFIT)
        whole = self.keyframes.linked >= _LINKS_KEPT * other.keyframes.linked
        return whole and noise * misfit < _CLEARLY_LESS

    def settled(self) -> Fit:
        belief, prior, keyframes = self.belief, self.prior, self.keyframes.copy()
        for _ in range(_SETTLING_ROUNDS):
            belief, _ = refine(belief, prior, keyframes)
            prior = prior.adapted(belief)
        return Fit(belief, prior, keyframes)
