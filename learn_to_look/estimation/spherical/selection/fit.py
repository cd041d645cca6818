"""One explanation of a stay's pictures: its graph, solved, with the noise that suits it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depth_camera import has_depth
from learn_to_look.estimation.spherical.graph.factors.base import BaseFactor
from learn_to_look.estimation.spherical.graph.factors.far_side import FarSideFactor
from learn_to_look.estimation.spherical.graph.factors.gains import GainFactor
from learn_to_look.estimation.spherical.graph.factors.landmarks import Expansions, LandmarkFactor
from learn_to_look.estimation.spherical.graph.factors.motors import MotorFactor, Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.solve import Graph, Solution, solve
from learn_to_look.estimation.spherical.graph.variables import Factor, Values
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.symptoms import error_correlations
from learn_to_look.geometry.arrays import Array, transposed

_ROUGH = 2.0**2  # times a variance
_MOST_ROUNDS, _SETTLED_NATS = 6, 0.5  # of fitting the noise


@dataclass(frozen=True, eq=False)
class Start:
    """Values to fit from, and the log probability of any links that they leave out.

    One that brings a `prior` of its own is fitted with no proposal adopted.
    """

    values: Values
    nats: float = 0.0
    prior: Prior | None = None


@dataclass(frozen=True, eq=False)
class Proposal:
    """Something that may be true of the head, and is not assumed until the pictures ask for it.

    It `frees` entries of the parameters by a sigma, `narrows` some to a sigma, and `moves` the
    prior mean of some. One that
    lies too far off for the residuals' slope to show has a `start`, which gives None while it is
    not worth a try. One that stands for many hypotheses gives the `doubt` that they leave, as a
    covariance. Those of one `group` exclude each other.
    """

    name: str
    sentence: str
    log_odds: float
    frees: Sequence[tuple[slice | Array, Array | float]] = ()
    moves: Sequence[tuple[slice | Array, Array | float]] = ()
    narrows: Sequence[tuple[Array, Array]] = ()
    start: Callable[[Fit], Start | None] | None = None
    uncertainty: Callable[[Fit], Array | float] | None = None
    group: str = ""
    is_fleeting: bool = False  # only the newest picture can show it
    moves_base: bool = False  # between any two pictures
    is_always_so: bool = False  # if only a little: the stated error then covers it even if it loses

    @property
    def lasts(self) -> bool:
        """Whether it changes the prior. If not, it is only another place to start from."""
        return bool(self.frees or self.moves or self.narrows or self.moves_base)


@dataclass(frozen=True, eq=False)
class Explanation:
    """A stay's prior, and the proposals that are taken to be true."""

    prior: Prior
    adopted: tuple[Proposal, ...] = ()

    @property
    def log_odds(self) -> float:
        return sum(each.log_odds for each in self.adopted)

    @property
    def moves_base(self) -> bool:
        return any(each.moves_base for each in self.adopted)

    def gaussian(self, plain: Gaussian) -> Gaussian:
        """From the prior's own."""
        for entries, values in (each for proposal in self.adopted for each in proposal.moves):
            plain = plain.moved(entries, values)
        for entries, narrow in (each for proposal in self.adopted for each in proposal.narrows):
            plain = plain.replaced(entries, plain.mean[entries], np.diag(narrow**2))
        for entries, sigmas in (each for proposal in self.adopted for each in proposal.frees):
            plain = plain.widened(entries, sigmas)
        return plain


@dataclass(frozen=True, eq=False)
class Fit:
    explanation: Explanation
    solution: Solution
    motors: MotorFactor
    landmarks: LandmarkFactor | None  # None while no two pictures are linked
    expansions: Expansions = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        explanation: Explanation,
        values: Values,
        expansions: Expansions,
        least_score: float = -np.inf,
    ) -> Fit:
        """With the motors' noise as the values have it. One below the `least_score` is rough."""
        prior = explanation.prior
        count = len(values.keyframes)
        moving = count if explanation.moves_base else values.unsettled
        if bool(len(values.shifts)) != bool(moving):
            values = replace(values, shifts=np.zeros((count if moving else 0, 3)))
        # The turns of a base that moves count as the motors' noise, which may then be anything.
        samples = (
            np.ones_like(prior.noise.samples) if explanation.moves_base else prior.noise.samples
        )
        motors = MotorFactor(values, Noise(prior.noise.variances, samples))
        landmarks = None
        factors: list[Factor] = [motors]
        if any(each.links for each in values.keyframes):
            factors.append(landmarks := LandmarkFactor(values, expansions))
        knows_depths = values.head.described or has_depth(values.head, values.keyframes)
        if landmarks and not (knows_depths or moving):
            stated = float(np.exp(prior.stated.mean[values.head.layout.inverse_depth].item()))
            if (far_side := FarSideFactor(landmarks, values, stated)).shares:
                factors.append(far_side)
        if moving:
            factors.append(BaseFactor(moving))
        if prior.nominal_gain and not prior.learned:
            factors.append(GainFactor(prior.nominal_gain))
        graph = Graph(values, explanation.gaussian(prior.gaussian(values.head)), factors)
        solution = solve(graph, least_score - explanation.log_odds)
        return cls(
            explanation, solution, motors, landmarks, landmarks.expansions if landmarks else {}
        )

    def again(self, explanation: Explanation, values: Values, least_score: float = -np.inf) -> Fit:
        """Returns another fit of the same pictures."""
        return Fit.of(explanation, values, self.expansions, least_score)

    @property
    def score(self) -> float:
        """The log posterior probability of its explanation, but for a constant."""
        return self.solution.evidence + self.explanation.log_odds

    @property
    def keyframes(self) -> Keyframes:
        return Keyframes(self.solution.values.keyframes)

    @cached_property
    def values(self) -> Values:
        """The solution's, with its covariance and the noise that its errors show."""
        values = self.solution.values
        noise = self.motors.fitted_noise(values, self._error_covariances)
        head = replace(
            values.head,
            covariance=self.solution.posterior.covariance,
            depth_uncertainty=np.zeros(1),
            noise_variances=noise.variances,
            noise_samples=noise.samples,
        )
        return replace(values, head=head)

    @property
    def head(self) -> SphericalBelief:
        return self.values.head

    @cached_property
    def misfit(self) -> float:
        return self.landmarks.misfit(self.solution.values) if self.landmarks else 0.0

    @property
    def dispersion(self) -> float:
        values = self.solution.values
        return self.landmarks.dispersion(values) if self.landmarks else values.head.tempering

    @property
    def unexplained_px(self) -> Array:
        """Each link's noise beyond its patches' own."""
        keys = (tuple(link.matches for link in each.links) for each in self.keyframes)
        return np.concatenate([self.expansions[k].unexplained_px[: len(k)] for k in keys if k])

    def cost_of_links(self, values: Values) -> float:
        """For its values, with fewer links or with all."""
        if not any(each.links for each in values.keyframes):
            return 0.0
        return LandmarkFactor(values, self.expansions).linearise(values).cost

    @property
    def is_rough(self) -> bool:
        """Whether the motors seem much noisier than was expected."""
        return bool(
            (self.head.noise_variances > _ROUGH * self.explanation.prior.noise.variances).any()
        )

    @property
    def quieted(self) -> Values:
        """Its values, with no more noise than was expected if it is rough."""
        if not self.is_rough:
            return self.values
        quiet = np.minimum(self.head.noise_variances, self.explanation.prior.noise.variances)
        return replace(self.values, head=replace(self.head, noise_variances=quiet))

    def towards(self, gap: Array) -> Values:
        """Its `quieted` values after a step of the head, unless that is too long to be trusted."""
        values = self.quieted
        if (np.abs(gap) > values.reach).any():
            return values
        return values.stepped(np.r_[gap, self.solution.own_by_head @ gap])

    def settled(self, least_score: float = -np.inf) -> Fit:
        """Fitted again until its errors bear out the noise that it was fitted with."""
        fit = self
        for _ in range(_MOST_ROUNDS):
            change = np.log(fit.head.noise_variances / fit.solution.values.head.noise_variances)
            if fit.head.noise_samples @ change**2 / 4 < _SETTLED_NATS:
                break
            fit = fit.again(fit.explanation, fit.values, least_score)
        return fit

    def relinearised(self) -> Fit:
        """Old expansions overstate the cost a little, which favours any rival that renews them.

        A rough fit is given the quiet start that its rivals get, too.
        """
        stale = {key: replace(each, lens_models=()) for key, each in self.expansions.items()}
        fits = [Fit.of(self.explanation, self.values, stale).settled()]
        if self.is_rough:
            fits.append(fits[0].again(self.explanation, self.quieted).settled())
        return max(fits, key=lambda each: each.score)

    def place_keyframes(self) -> SphericalBelief:
        """Gives each keyframe its share of the posterior, and returns the head's."""
        values = self.solution.values
        slopes, given = self._poses_given_the_head
        for index, (each, position) in enumerate(
            zip(values.keyframes, values.positions, strict=True)
        ):
            each.R_world_camera = values.R_world_cameras[index]
            each.position = position
            each.pose_by_parameters = slopes[index].copy()
            each.pose_covariance = given[index]
            each.motor_error_covariance = self._error_covariances[index]
        errors = values.motor_errors * self.motors.weights(values)[:, None] ** 0.5
        postures = np.array([each.trail[-1] for each in values.keyframes])
        return replace(
            self.head,
            depths=self.landmarks.depths(values) if self.landmarks else values.head.depths[:0],
            misfit=self.misfit,
            error_correlations=error_correlations(
                errors, values.R_world_cameras, postures * self.head.motors.gains
            ),
        )

    @cached_property
    def _poses_given_the_head(self) -> tuple[Array, Array]:
        """How each keyframe's turn follows the parameters, and its covariance given them."""
        values = self.solution.values
        rows = values.error_entries - len(values.head.mean)
        covariance = self.solution.own_covariance[rows[:, :, None], rows[:, None]]
        return self.solution.own_by_head[rows], covariance

    @cached_property
    def _error_covariances(self) -> Array:
        values = self.solution.values
        slopes, given = self._poses_given_the_head
        design = slopes.copy()
        design[:, :3, values.head.layout.alpha] -= values.kinematics.by_alpha
        return np.asarray(given + design @ self.solution.posterior.covariance @ transposed(design))
