"""Where to look next: the candidate posture that is worth most, in nats."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.limits import brownian_step, spread_postures
from learn_to_look.planning.spherical.forecast import forecast

_FIRST_STEP = 0.02  # of the range: the gain is unknown, and the lens may be narrow
_SECOND_STEP = 0.13  # one link may be a false one
_FIRST_STEP_AMONG_REPEATS = 0.004
_GROWTH = 12.0  # a step may be this many times the ground covered so far
_TRIES_IN_ONE_PLACE = 3  # at a first match: a curtain has texture, and yet nothing that matches
_ELSEWHERE = 0.2  # of the range
_WIDEST_SEARCH = 0.3  # of the range, for any texture at all
_LONGEST_STEP = 0.85  # of the view: any longer, and too little overlaps
_UNTIL_CALIBRATED = 0.7  # of that: wide backlash makes the first gains seem smaller than they are
_RETREAT = 0.5  # of the reach, for each picture in a row that could not be linked
_MAX_RETREATS = 4
_SHORTEST_AMONG_REPEATS = 0.03  # of the reach
_CANDIDATES = 96
_LATER_CANDIDATES = 48  # enough once there are _MANY_LINKS
_MANY_LINKS = 10
# What a look is worth besides its information:
_NATS_FOR_A_NEW_VIEW = {"calibrate": 0.6, "mosaic": 20.0}
_NATS_FOR_ALL_PLACES = 15.0  # a look from a place that the room cannot show misses by 40% more
_NATS_FOR_A_RADIAN = 0.03
_NATS_FOR_A_REPEAT = 0.4  # corners teach the model most, but only new places can show its errors
_SAME_PLACE = 0.2  # of the view
_PLACING_VIEW = 0.7  # of the view: a keyframe this near places a picture
_PLACES = 400  # postures that stand for the whole workspace
_FIRST_LINKS = 4  # until a room has more, its looks should stay close


def next_posture(
    belief: SphericalBelief,
    coverage: Coverage,
    posture: Array,
    bounds: Array,
    rng: np.random.Generator,
    goal: str,
) -> Array:
    """Returns the next posture to explore, within finite bounds."""
    if not coverage.textures.any():  # nothing to build on, so search more and more widely
        step = min(_FIRST_STEP * 2**coverage.failures, _WIDEST_SEARCH)
        return brownian_step(posture, bounds, rng, step)
    has_matched = coverage.linked or belief.calibrated
    if not has_matched and (coverage.failures + 1) % _TRIES_IN_ONE_PLACE == 0:
        return brownian_step(posture, bounds, rng, _ELSEWHERE)

    candidates = _candidates(belief, coverage, bounds, rng)
    nats = -_NATS_FOR_A_RADIAN * np.abs((candidates - posture) * belief.motors.gains).max(1)
    if belief.calibrated and coverage.linked > _FIRST_LINKS:
        nats -= _NATS_FOR_A_REPEAT * _earlier_visits(belief, coverage, candidates)
    placed = _newly_placed(belief, coverage, candidates, bounds)
    for camera in range(belief.camera_count):
        expected = forecast(belief.of(camera), coverage, posture, candidates)
        # Once calibrated, a picture that cannot be linked still has half its worth as a view.
        kept = 0.5 + 0.5 * expected.link_chance if belief.calibrated else expected.link_chance
        view_nats = _NATS_FOR_A_NEW_VIEW[goal] * expected.novelty + _NATS_FOR_ALL_PLACES * placed
        nats += expected.link_chance * expected.information
        nats += kept * view_nats
    best: Array = candidates[nats.argmax()]
    return best


def _earlier_visits(belief: SphericalBelief, coverage: Coverage, candidates: Array) -> Array:
    """Returns a soft count of the views that were taken at about each candidate."""
    gaps_rad = (candidates[:, None] - coverage.postures) * belief.motors.gains
    distances = np.linalg.norm(gaps_rad, axis=2) / _SAME_PLACE / belief.lens.view_rad.max()
    return np.asarray(np.exp(-(distances**2)).sum(1))


def _newly_placed(
    belief: SphericalBelief, coverage: Coverage, candidates: Array, limits: Array
) -> Array:
    """Returns the share of all postures that only a picture from each candidate could place."""
    views = belief.motors.gains / (_PLACING_VIEW * belief.lens.view_rad.mean())
    places = spread_postures(limits, _PLACES) * views
    unplaced = places[cdist(places, coverage.postures * views, "chebyshev").min(1) > 1]
    return np.asarray((cdist(candidates * views, unplaced, "chebyshev") < 1).sum(1) / len(places))


def _candidates(
    belief: SphericalBelief, coverage: Coverage, limits: Array, rng: np.random.Generator
) -> Array:
    """Returns random postures around the views so far, as far as predictions can be trusted."""
    span = np.ptp(limits, axis=1)
    gains = belief.motors.gains
    known = coverage.postures[coverage.textures.any((1, 2))]
    if not (coverage.linked or belief.calibrated):
        known = known[-1:]
    reach = np.minimum(_LONGEST_STEP * belief.lens.view_rad.max() / np.maximum(gains, 1e-9), span)
    count = _LATER_CANDIDATES if coverage.linked >= _MANY_LINKS else _CANDIDATES
    repeating = coverage.repeat_rad < belief.lens.view_rad.max()
    retreat = _RETREAT ** min(coverage.failures, _MAX_RETREATS)
    if not belief.calibrated:
        ground = np.ptp(known, axis=0) / span
        if repeating:  # if the ground only doubles, a prediction errs by no more than the backlash
            share = max(ground.min(), _FIRST_STEP_AMONG_REPEATS)
        else:
            share = np.maximum(_GROWTH * ground, _FIRST_STEP)
            if coverage.linked == 1:
                share = share.clip(max=_SECOND_STEP)
        reach = np.minimum(_UNTIL_CALIBRATED * reach, share * span)
        if coverage.linked:
            reach = reach * retreat
    elif repeating:  # only short steps are unambiguous
        reach = reach * _SHORTEST_AMONG_REPEATS ** rng.random((count, 1))
    elif not coverage.linked:  # the lens may have been zoomed
        reach = reach * retreat
    around = known[rng.integers(len(known), size=count)]
    candidates: Array = around + reach * np.sin(rng.uniform(-np.pi, np.pi, (count, len(span))))
    # The very same set-point would repeat its rounding to a tick, and so hide that noise.
    margin = rng.uniform(0, _FIRST_STEP, candidates.shape) * span
    return candidates.clip(limits[:, 0] + margin, limits[:, 1] - margin)
