"""How well each simulated head aims, and whether it knows how well."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from benchmark import common
from learn_to_look import Learner
from learn_to_look.offline.simulation import Trial, learner_for, trials
from learn_to_look.planning.targets import Aim
from learn_to_look.simulator import Head

_PAN_TILTS = ("smart", "small", "hobby", "wide", "narrow", "dim", "busy", "offset", "fisheye")
_EARLY = 12  # fixations: about where a calibration ends
_KNOWN_POINTS_M = np.linspace(0.4, 0.9, 6)  # an arm's reach
_DETECTOR_PX = 0.5  # the noise of a known point's pixel
_ARM_M = 0.0005  # the noise of its position
_NEAREST_M = 0.4
_FARTHEST_M = 3.0


def aim(quick: bool) -> None:
    """Measures the aim of pan-tilt heads, of which the learner is given only the limits."""
    ratios = (f"ratio, {count}" for count in (_EARLY, common.FIXATIONS))
    common.print_table(
        f"Looks at pixels; all but the first ratio after {common.FIXATIONS} fixations",
        ["head", "floor, °", *ratios, "within 2 sigma", "sigma over RMS", "focal", "regard"],
        (_aim_row(name, quick) for name in _PAN_TILTS),
    )


def robots(quick: bool) -> None:
    """Measures the aim of heads with a URDF, whose lenses are far from their axes."""
    common.print_table(
        f"Ratios after {common.FIXATIONS} fixations and {len(_KNOWN_POINTS_M)} known points",
        ["head", "pixel", "point, before them", "point", "within 2 sigma", "focal"],
        (_robot_row(name, quick) for name in common.ROBOTS),
    )


def _aim_row(name: str, quick: bool) -> list[str]:
    early = []
    late = []
    errors = []
    for seed, head in common.heads(name, quick):
        test_trials = list(trials(deepcopy(head), common.TARGETS, seed))
        learner = Learner(limits=head.limits, seed=seed)
        common.fixate(learner, head, _EARLY)
        early.append(common.score(learner, test_trials))
        common.fixate(learner, head, common.FIXATIONS - _EARLY)
        late.append(common.score(learner, test_trials))
        errors.append((_focal_error(learner, head), _regard_error(learner, head)))
    last = common.Score.pooled(late)
    focal, regard = np.max(errors, axis=0)
    return [
        name,
        f"{np.median(last.floors):.3f}",
        common.ratio_with_range(early),
        common.ratio_with_range(late),
        f"{last.within_two_sigmas:.0%}",
        f"{last.sigma_over_rms:.2f}",
        f"{focal:.2%}",
        f"{regard:.1%}",
    ]


def _robot_row(name: str, quick: bool) -> list[str]:
    at_pixels = []
    at_points_before = []
    at_points_after = []
    focal_errors = []
    for seed, head in common.heads(name, quick):
        learner = learner_for(head, "spherical", seed)
        rng = np.random.default_rng(seed)
        common.fixate(learner, head, common.FIXATIONS)
        shown = list(trials(head, len(_KNOWN_POINTS_M), seed + 100))
        test_trials = list(trials(head, common.TARGETS, seed))
        depths_m = 1 / rng.uniform(1 / _FARTHEST_M, 1 / _NEAREST_M, len(test_trials))
        near = [trial for trial in map(_at_depth, test_trials, depths_m) if _is_reachable(trial)]
        at_pixels.append(common.score(learner, test_trials))
        at_points_before.append(common.score(learner, near, _at_point))
        for trial in map(_at_depth, shown, _KNOWN_POINTS_M):
            trial.show(learner)
            u, v = trial.pixel + rng.normal(0, _DETECTOR_PX, 2)
            learner.observe_point(u, v, trial.point + rng.normal(0, _ARM_M, 3))
        at_points_after.append(common.score(learner, near, _at_point))
        focal_errors.append(_focal_error(learner, head))
    columns = (at_pixels, at_points_before, at_points_after)
    return [
        name,
        *map(common.ratio_with_range, columns),
        f"{min(common.Score.pooled(runs).within_two_sigmas for runs in columns):.0%}",
        f"{max(focal_errors):.2%}",
    ]


def _at_point(learner: Learner, trial: Trial) -> Aim:
    return learner.aim_at_point(trial.point)


def _at_depth(trial: Trial, depth_m: float) -> Trial:
    """Returns the trial with its point moved along the pixel's ray to this depth."""
    point = trial.head.point_at_pixel(trial.pixel, depth_m=depth_m)
    return replace(trial, point=point, floor_deg=trial.head.floor_deg(point))


def _is_reachable(trial: Trial) -> bool:
    best = trial.head.best_posture(trial.point)
    lowest, highest = np.transpose(trial.head.limits)
    return bool(((lowest < best) & (best < highest)).all())


def _focal_error(learner: Learner, head: Head) -> float:
    """Returns the largest relative error of any camera's focal length."""
    pairs = zip(learner.cameras, head.lenses, strict=True)
    return max(abs(float(camera.matrix[0, 0]) / lens.focal_px - 1) for camera, lens in pairs)


def _regard_error(learner: Learner, head: Head) -> float:
    """Returns the relative error of the ratio of the field of regard to the field of view."""
    learned = learner.field_of_regard()
    truth = head.field_of_regard()
    return abs(learned.ratio * truth.view_sr / truth.regard_sr - 1) if learned else np.inf
