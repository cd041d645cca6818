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
from learn_to_look.estimation.spherical.graph.factors.landmarks import (
    Expansions,
    LandmarkFactor,
    expansion_key,
)
from learn_to_look.estimation.spherical.graph.factors.motors import MotorFactor, Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.solve import Graph, Solution, solve
from learn_to_look.estimation.spherical.graph.variables import Factor, Values
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.symptoms import error_correlations
from learn_to_look.geometry.arrays import Array, transposed

_ROUGH = 2.0**2  # times the expected variance: motors that seem noisier make a fit rough
_MOST_ROUNDS = 6  # of fitting the noise
_SETTLED_NATS = 0.5  # the noise is settled once a change of it would gain less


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
    """Something that may be true of the head, and is not assumed without evidence for it.

    It `frees` entries of the parameters by a sigma, `narrows` some to a sigma, and `moves` the
    prior mean of some. One that lies too far off for the residuals' gradient to show has a `start`,
    which gives None while it is not worth a try. One that stands for many hypotheses gives the
    `uncertainty` that they leave, as a covariance. Those of one `group` exclude each other.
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
    frees_noise: bool = False  # what was learned of the motors' noise no longer holds
    is_always_so: bool = False  # true in some small measure: the stated error covers it if it loses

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
        return sum(proposal.log_odds for proposal in self.adopted)

    @property
    def moves_base(self) -> bool:
        return any(proposal.moves_base for proposal in self.adopted)

    def gaussian(self, plain: Gaussian) -> Gaussian:
        """Returns the prior's own Gaussian, `plain`, as the adopted proposals change it."""
        result = plain
        for proposal in self.adopted:
            for entries, means in proposal.moves:
                result = result.moved(entries, means)
        for proposal in self.adopted:
            for entries, narrow in proposal.narrows:
                result = result.replaced(entries, result.mean[entries], np.diag(narrow**2))
        for proposal in self.adopted:
            for entries, sigmas in proposal.frees:
                result = result.widened(entries, sigmas)
        return result


@dataclass(frozen=True, eq=False)
class Fit:
    """An explanation with the solution of its graph."""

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
        """Builds an explanation's graph and solves it, with the motors' noise that `values` have.

        The solver stops early if the fit cannot reach the `least_score`.
        """
        prior = explanation.prior
        head = values.head
        count = len(values.keyframes)
        moving = count if explanation.moves_base else values.unsettled
        shift_count = count if moving else 0
        if bool(len(values.shifts)) != bool(moving):
            values = replace(values, shifts=np.zeros((shift_count, 3)))
        noise = prior.noise
        if any(proposal.frees_noise for proposal in explanation.adopted):
            noise = Noise(noise.variances, np.ones_like(noise.samples))

        motors = MotorFactor(values, noise)
        factors: list[Factor] = [motors]
        landmarks = None
        if any(keyframe.links for keyframe in values.keyframes):
            landmarks = LandmarkFactor(values, expansions)
            factors.append(landmarks)
        knows_depths = head.described or has_depth(head, values.keyframes)
        if landmarks and not (knows_depths or moving):
            stated = float(np.exp(prior.stated.mean[head.layout.inverse_depth].item()))
            far_side = FarSideFactor(landmarks, values, stated)
            if far_side.shares:
                factors.append(far_side)
        if moving:
            factors.append(BaseFactor(moving))
        if prior.nominal_gain and not prior.learned:
            factors.append(GainFactor(prior.nominal_gain))

        graph = Graph(values, explanation.gaussian(prior.gaussian(head)), factors)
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
        """The solution's values, with the posterior covariance and the noise that they show."""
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
        """Each link's noise (links,) beyond its patches' own."""
        keys = [expansion_key(keyframe) for keyframe in self.keyframes if keyframe.links]
        return np.concatenate([self.expansions[key].unexplained_px[: len(key)] for key in keys])

    def cost_of_links(self, values: Values) -> float:
        """Returns the links' cost at `values`, which are its own with all links or with fewer."""
        if not any(keyframe.links for keyframe in values.keyframes):
            return 0.0
        return LandmarkFactor(values, self.expansions).linearise(values).cost

    @property
    def is_rough(self) -> bool:
        """Whether the motors seem much noisier than was expected."""
        expected = self.explanation.prior.noise.variances
        return bool((self.head.noise_variances > _ROUGH * expected).any())

    @property
    def with_expected_noise(self) -> Values:
        """Its values, with no more noise than was expected if it is rough."""
        if not self.is_rough:
            return self.values
        quiet = np.minimum(self.head.noise_variances, self.explanation.prior.noise.variances)
        return replace(self.values, head=replace(self.head, noise_variances=quiet))

    def towards(self, gap: Array) -> Values:
        """Returns the `with_expected_noise` values after a step `gap` (p,) of the head.

        The keyframes follow. A step that is too long to be trusted is not taken.
        """
        values = self.with_expected_noise
        if (np.abs(gap) > values.reach).any():
            return values
        return values.stepped(np.r_[gap, self.solution.own_by_head @ gap])

    def settled(self, least_score: float = -np.inf) -> Fit:
        """Returns the fit, repeated until its errors bear out the noise that it was fitted with.

        A variance that rests on n samples gains about n (change of its log)^2 / 4 nats.
        """
        fit = self
        for _ in range(_MOST_ROUNDS):
            change = np.log(fit.head.noise_variances / fit.solution.values.head.noise_variances)
            if fit.head.noise_samples @ change**2 / 4 < _SETTLED_NATS:
                break
            fit = fit.again(fit.explanation, fit.values, least_score)
        return fit

    def relinearised(self) -> Fit:
        """Returns the fit with all expansions made anew, for a fair comparison with rivals.

        Old expansions overstate the cost a little, which favours any rival that renews them. A
        rough fit is given the quiet start that its rivals get, too.
        """
        # An expansion that was made for other lens models is always renewed.
        stale = {key: replace(old, lens_models=()) for key, old in self.expansions.items()}
        renewed = Fit.of(self.explanation, self.values, stale).settled()
        if not self.is_rough:
            return renewed
        quiet = renewed.again(self.explanation, self.with_expected_noise).settled()
        return quiet if quiet.score > renewed.score else renewed

    def place_keyframes(self) -> SphericalBelief:
        """Gives each keyframe its share of the posterior, and returns the head's."""
        values = self.solution.values
        slopes, given = self._poses_given_the_head
        positions = values.positions
        for index, keyframe in enumerate(values.keyframes):
            keyframe.R_world_camera = values.R_world_cameras[index]
            keyframe.position = positions[index]
            keyframe.pose_by_parameters = slopes[index].copy()
            keyframe.pose_covariance = given[index]
            keyframe.motor_error_covariance = self._error_covariances[index]
        errors = values.motor_errors * self.motors.weights(values)[:, None] ** 0.5
        postures = np.array([keyframe.trail[-1] for keyframe in values.keyframes])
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
        """Each keyframe's pose by the parameters (k, e, p), and its covariance given them."""
        values = self.solution.values
        rows = values.error_entries - len(values.head.mean)
        covariance = self.solution.own_covariance[rows[:, :, None], rows[:, None]]
        return self.solution.own_by_head[rows], covariance

    @cached_property
    def _error_covariances(self) -> Array:
        """The posterior covariances (k, e, e) of the motor errors: C_given + J C_head J'.

        J (k, e, p) is how a keyframe's pose follows the parameters, less how the motors' does.
        """
        values = self.solution.values
        slopes, given = self._poses_given_the_head
        jacobian = slopes.copy()
        jacobian[:, :3, values.head.layout.alpha] -= values.kinematics.by_alpha
        return np.asarray(
            given + jacobian @ self.solution.posterior.covariance @ transposed(jacobian)
        )
