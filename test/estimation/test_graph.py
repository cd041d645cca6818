"""The mathematics, on matches that are drawn from the model itself, with no pictures."""

from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, described

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import LEAST_TEMPERING
from learn_to_look.estimation.spherical.graph.factors.base import BaseFactor
from learn_to_look.estimation.spherical.graph.factors.far_side import FarSideFactor
from learn_to_look.estimation.spherical.graph.factors.gains import GainFactor
from learn_to_look.estimation.spherical.graph.factors.known_points import (
    KnownPoint,
    KnownPointFactor,
)
from learn_to_look.estimation.spherical.graph.factors.landmarks import LandmarkFactor
from learn_to_look.estimation.spherical.graph.factors.motors import MotorFactor, Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian, Quadratic
from learn_to_look.estimation.spherical.graph.solve import Graph, solve
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit
from learn_to_look.estimation.spherical.selection.proposals import table
from learn_to_look.estimation.spherical.selection.select import Selector
from learn_to_look.estimation.view import View
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp

pytestmark = pytest.mark.slow

SIZE, NOISE_PX = (320, 240), 0.1


@pytest.fixture(scope="module")
def blank():
    """A stay of a service robot that has seen one picture: it has its URDF, and no more."""
    return described(1)[0]._model.stay


def drawn(stay, rng, count=8, sweeping=False, has_depth=False, **stated):
    """A head from the prior with a usual lens, and keyframes that it could have taken."""
    prior, layout = stay.prior.gaussian(stay.belief), stay.belief.layout
    mean = prior.mean.copy()
    mean[prior.free] += prior.root @ rng.standard_normal(len(prior.free))
    mean[layout.lens][:5] = rng.normal(
        [np.log(270), 160, 120, -0.08, 0.01], [0.1, 3, 3, 0.03, 0.01]
    )
    mean[layout.room], mean[layout.half_backlash] = prior.mean[layout.room], 0.003
    for name, value in stated.items():
        mean[layout.names.index(name)] = value
    head = replace(
        stay.belief, mean=mean, covariance=0 * prior.covariance, tempering=LEAST_TEMPERING
    )
    head = replace(
        head, noise_variances=np.radians([0.06, 0.06, 0.015]) ** 2, noise_samples=np.full(3, 1e3)
    )
    keyframes, trail = [], extend_trail(extend_trail(None, np.full(2, -1.0)), np.ones(2))
    for posture in rng.uniform(-0.25, 0.25, (count, 2)):
        trail, speeds = extend_trail(trail, posture), rng.normal(0, 0.5, 2) * sweeping
        keyframe = Keyframe.expected(
            head, View(np.zeros((240, 320), np.uint8), SIZE, speeds=speeds), trail
        )
        keyframe.R_world_camera = keyframe.R_world_camera @ exp(
            rng.multivariate_normal(np.zeros(3), keyframe.pose_covariance)
        )
        pixels = rng.uniform(0, SIZE, (70, 2))
        depths = 1 + rng.normal(0, 0.14) + rng.normal(0, 0.07, (len(pixels), 1))
        if has_depth:
            keyframe.view.depth_m = np.tile(np.linspace(2, 3, 320, dtype=np.float32), (240, 1))
            inverse_depths = head.lens.rays(pixels)[:, 2:] / (2 + pixels[:, :1] / 319)
            depths = head.depth_scale * inverse_depths / head.inverse_depth
        for partner in keyframes[-2:]:
            R_a_b, parallax = keyframe.seen_from(partner, head.inverse_depth)
            seen = head.lens.reproject(pixels, R_a_b, depths * parallax) + rng.normal(
                0, NOISE_PX, pixels.shape
            )
            axes, variances = (
                np.tile(np.eye(2), (len(pixels), 1, 1)),
                np.full(pixels.shape, NOISE_PX**2),
            )
            keyframe.links.append(
                Link(partner, Matches(seen, pixels, axes, variances)[head.lens.contains(seen)])
            )
        keyframes.append(keyframe)
    return Values(head, keyframes, np.array([each.R_world_camera for each in keyframes]))


def fitted(stay, truth):
    """From the prior, with the keyframes where its motors put them."""
    start = Values(replace(stay.belief, tempering=LEAST_TEMPERING), truth.keyframes)
    start = replace(start, R_world_cameras=start.kinematics.R_world_camera)
    return Fit.of(Explanation(stay.prior), start, {}).settled().relinearised()


def known_points(values, rng):
    points = [
        KnownPoint(
            values.head.optical_pose(values.head.expect(each.trail))[:3]
            @ [*rng.normal((0, 0, 1), 0.1), 1],
            rng.normal((160, 120), 20),
            each.trail,
            rng.normal(0, 0.01, 3),
            1e-6 * np.eye(3),
        )
        for each in values.keyframes
    ]
    points[1::2] = [
        replace(each, marker=0, R_base_link=exp(rng.normal(0, 0.5, 3))) for each in points[1::2]
    ]
    return KnownPointFactor(points, values.head, 1.0, [Gaussian(np.zeros(3), 1e-6 * np.eye(3))])


def landmarks(values, _):
    """Each cost is worked out afresh, from the same sightings and the same first guess."""
    first = LandmarkFactor(values, {})
    first.linearise(values)
    stale = {key: replace(each, lens_models=()) for key, each in first.expansions.items()}

    class Relinearised:
        def linearise(self, moved):
            return LandmarkFactor(values, stale).linearise(moved)

    return Relinearised()


def far_side(values, _):
    landmarks = LandmarkFactor(values, {})
    landmarks.linearise(values)
    return FarSideFactor(landmarks, values, 0.3 * values.head.inverse_depth)


# With how far the slope may be off, for a step of one sigma. The landmarks' weights are iterated.
FACTORS = {
    "motors": (
        lambda values, _: MotorFactor(values, Noise(values.head.noise_variances, np.ones(3))),
        1e-3,
    ),
    "base": (lambda *_: BaseFactor(2), 1e-3),
    "gains": (lambda *_: GainFactor(0.8), 1e-3),
    "far side": (far_side, 1e-3),
    "known points": (known_points, 1e-3),
    "landmarks": (landmarks, 0.1),
}


@pytest.mark.parametrize("frames", ["at rest", "sweeping", "with depth"])
@pytest.mark.parametrize(("make", "tolerance"), FACTORS.values(), ids=FACTORS)
def test_a_factors_jacobian_meets_finite_differences(blank, make, tolerance, frames):
    rng = np.random.default_rng(SHIFT)
    stated = {"readout_s": 0.001, "zero1": 0.02, "camera0_turn_x": 0.03, "p1": 1e-3}
    values = drawn(blank, rng, 3, frames == "sweeping", frames == "with depth", **stated)
    values = replace(values, shifts=rng.normal(0, 1e-4, (3, 3)))
    factor = make(values, rng)
    hessian, gradient = np.zeros((values.size, values.size)), np.zeros(values.size)
    factor.linearise(values).add_to(hessian, gradient)
    sigmas = 1 / np.sqrt(np.diag(hessian) + 100)
    sigmas[values.head.layout.couplings] = 0  # their derivative leaves out the play
    numeric = [
        (factor.linearise(values.stepped(step)).cost - factor.linearise(values.stepped(-step)).cost)
        / 0.002
        for step in np.diag(0.001 * sigmas)
    ]
    assert np.abs(gradient * sigmas).max() > 3 * tolerance
    assert gradient * sigmas == pytest.approx(numeric, abs=tolerance, rel=tolerance)


def test_the_stated_covariance_matches_the_scatter_of_many_calibrations(blank):
    layout, rng, errors = blank.belief.layout, np.random.default_rng(SHIFT), []
    entries = np.r_[layout.lenses[0, :4], layout.axes, layout.half_backlash]
    for _ in range(40):
        truth = drawn(blank, rng)
        head = fitted(blank, truth).head
        errors.append((head.mean - truth.head.mean)[entries] / head.sigmas[entries])
    scatter = np.sqrt(np.mean(np.square(errors), 0))  # each has a standard error of 0.11
    assert 0.8 < np.sqrt(np.mean(scatter**2)) < 1.2
    assert scatter.min() > 0.5 and scatter.max() < 1.5
    assert abs(np.mean(errors, 0)[FOCAL]) < 0.6


def test_the_evidence_of_a_linear_problem_is_exact():
    rng = np.random.default_rng(SHIFT)
    design, seen = rng.normal(size=(5, 4)), rng.normal(size=5)
    prior = Gaussian(rng.normal(size=4), np.diag([2.0, 0.5, 0.0, 3.0]))
    measured = Quadratic(np.zeros(4), seen @ seen / 2, -design.T @ seen, design.T @ design)
    posterior, evidence = measured.update(prior)
    spread, surprise = design @ prior.covariance @ design.T + np.eye(5), seen - design @ prior.mean
    gain = prior.covariance @ design.T @ np.linalg.inv(spread)
    assert evidence == pytest.approx(
        -(surprise @ np.linalg.solve(spread, surprise) + np.linalg.slogdet(spread)[1]) / 2
    )
    assert posterior.mean == pytest.approx(prior.mean + gain @ surprise)
    assert posterior.covariance == pytest.approx(
        prior.covariance - gain @ design @ prior.covariance
    )


def test_solving_lowers_the_cost_and_changes_nothing_that_it_is_given(blank):
    values = drawn(blank, np.random.default_rng(SHIFT))
    values = replace(
        values, head=values.head.with_values(np.r_[FOCAL], values.head.mean[FOCAL] + 0.1)
    )
    prior, mean, poses = (
        blank.prior.gaussian(blank.belief),
        values.head.mean.copy(),
        values.R_world_cameras.copy(),
    )

    def graph():
        return Graph(
            values, prior, [MotorFactor(values, blank.prior.noise), LandmarkFactor(values, {})]
        )

    first, second = solve(graph()), solve(graph())
    assert first.cost < sum(each.linearise(values).cost for each in graph().factors) - 100
    assert (first.cost, first.evidence) == (second.cost, second.evidence)
    assert np.array_equal(values.head.mean, mean) and np.array_equal(values.R_world_cameras, poses)


@pytest.mark.parametrize(
    ("truth", "names"),
    [
        ({}, []),
        ({"log_aspect": 0.02}, ["oblong pixels 0"]),
        ({"creep0": 0.01}, ["creep 0"]),
        ({"zero1": 0.4}, ["zero 1"]),
        ({"camera0_turn_z": 2.4}, ["remount 0"]),
    ],
    ids=str,
)
def test_the_proposal_that_is_true_wins_and_no_other(blank, truth, names):
    values = drawn(blank, np.random.default_rng(SHIFT), 14, **truth)
    start = replace(values, head=replace(blank.belief, tempering=LEAST_TEMPERING))
    fit = Fit.of(Explanation(blank.prior), start, {}).settled()
    fit = Selector().select(fit, table(blank.prior, fit.head, blank.joints, blank.cameras), 14)
    # A few of the others have nearly even odds, and cost nothing if they come in by chance.
    assert [
        each.name for each in fit.explanation.adopted if each.name in names or each.log_odds < -2
    ] == names
