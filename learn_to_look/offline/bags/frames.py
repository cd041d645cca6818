"""The frames of a bag that are worth learning from, and the way that the head came to each."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.offline.bags.motion import MOST_OFFSET_S, STILL_RAD, Track

MOST_FRAMES = 120  # more would add time and memory, and little accuracy
_MOST_PAIRS = 1200  # of frames, for the clock offset: enough for a millisecond
_REST_S = np.linspace(-0.2, 0.1, 7)  # around a frame at rest: a mount shakes after a stop
_SPEED_S = np.linspace(-0.04, 0.04, 3)  # around any frame: an exposure, and errors of timing
_NEARLY_ALL = 0.8  # as a share of the frames
_STEP_GROWTH = 1.2  # of the step between frames, each time that too many are chosen
_LONGEST_GAP_S = 0.3  # between two readings of a joint that moved; then its way is unknown


def pairs_in_motion(tracks: Sequence[Track], times_s: Array) -> set[int]:
    """Returns the numbers of pairs of successive frames near any motion, from all over the bag."""
    around_s = np.linspace(-MOST_OFFSET_S, MOST_OFFSET_S, 9)
    firsts = np.flatnonzero(_excursions(tracks, times_s[:-1], around_s) > STILL_RAD)
    stride = max(1, math.ceil(len(firsts) / _MOST_PAIRS))
    firsts = firsts[::stride]
    return {*firsts.tolist(), *(firsts + 1).tolist()}


def at_rest(tracks: Sequence[Track], times_s: Array, step_rad: float) -> Array:
    """Returns the numbers of frames at rest, one for each pause."""
    resting = _excursions(tracks, times_s, _REST_S) <= STILL_RAD
    return _spread(tracks, times_s, np.flatnonzero(resting), step_rad / 4)


def are_at_rest(tracks: Sequence[Track], times_s: Array) -> bool:
    """Returns whether nearly all of these times lie in pauses, each in one of its own."""
    is_resting = _excursions(tracks, times_s, _SPEED_S) <= STILL_RAD
    postures = np.column_stack([track.at(times_s) for track in tracks])
    has_moved = np.abs(np.diff(postures, axis=0)).max(1) > STILL_RAD
    return len(has_moved) > 0 and bool(min(is_resting.mean(), has_moved.mean()) > _NEARLY_ALL)


def along_the_sweep(tracks: Sequence[Track], times_s: Array, step_rad: float) -> Array:
    """Returns the numbers of frames about a step apart, taken where the head was slowest."""
    return _spread(tracks, times_s, np.arange(len(times_s)), step_rad)


def trails(tracks: Sequence[Track], times_s: Array) -> Array:
    """Returns the trail that led to each time. An encoder's jitter makes no turning point."""
    return np.stack([_trails_of(track, times_s) for track in tracks], axis=-1)


def speeds(tracks: Sequence[Track], time_s: float) -> Array:
    """Returns each joint's speed in radians a second. An encoder's jitter counts as 0."""
    ends_s = time_s + _SPEED_S[[0, -1]]
    changes = np.array([np.diff(track.at(ends_s))[0] for track in tracks])
    changes[np.abs(changes) <= STILL_RAD] = 0
    return np.asarray(changes / np.ptp(_SPEED_S))


def _trails_of(track: Track, times_s: Array) -> Array:
    """Returns one joint's trail for each time."""
    found = {}
    trail = extend_trail(None, track.positions[:1])
    done = 0
    for time_s in np.sort(times_s):
        end = int(np.searchsorted(track.times_s, time_s))
        for position in track.positions[done:end].tolist():
            before, last = trail[-2:, 0]
            keeps_direction = (position - last) * (last - before) > 0
            if keeps_direction or abs(position - last) > STILL_RAD:
                trail = extend_trail(trail, np.array([position]))
        found[time_s] = np.append(trail[:-1, 0], track.at(time_s))
        done = end
    return np.array([found[time_s] for time_s in times_s])


def _spread(tracks: Sequence[Track], times_s: Array, numbers: Array, step_rad: float) -> Array:
    """Chooses among the frames `numbers`: slow ones first, and no two within a step.

    The step grows until at most `MOST_FRAMES` are chosen.
    """
    is_known = np.all([_is_known(track, times_s[numbers]) for track in tracks], axis=0)
    numbers = numbers[is_known]
    speeds = np.maximum(_excursions(tracks, times_s[numbers], _SPEED_S), STILL_RAD)
    stillness = _excursions(tracks, times_s[numbers], 2 * _REST_S)  # puts a pause's middle first
    numbers = numbers[np.lexsort([stillness, speeds])]
    postures = np.column_stack([track.at(times_s[numbers]) for track in tracks])
    while True:
        taken: list[int] = []
        free = np.ones(len(numbers), bool)
        while free.any() and len(taken) <= MOST_FRAMES:
            taken.append(int(free.argmax()))
            free &= np.linalg.norm(postures - postures[taken[-1]], axis=1) > step_rad
        if len(taken) <= MOST_FRAMES:
            return np.sort(numbers[taken])
        step_rad *= _STEP_GROWTH


def _is_known(track: Track, times_s: Array) -> Array:
    """Returns for each time whether the joint's readings are dense enough to interpolate there."""
    after = np.searchsorted(track.times_s, times_s).clip(1, len(track.times_s) - 1)
    gap_s = track.times_s[after] - track.times_s[after - 1]
    stood = np.abs(track.positions[after] - track.positions[after - 1]) <= STILL_RAD
    within = (track.times_s[0] <= times_s) & (times_s <= track.times_s[-1])
    read_then = np.abs(track.times_s[[after - 1, after]] - times_s).min(axis=0) < _SPEED_S[-1]
    return np.asarray(read_then | (within & (stood | (gap_s < _LONGEST_GAP_S))))


def _excursions(tracks: Sequence[Track], times_s: Array, around_s: Array) -> Array:
    """Returns for each time the widest range of any joint, over the offsets `around_s`."""
    ranges = [np.ptp(track.at(times_s[:, None] + around_s), axis=1) for track in tracks]
    return np.asarray(np.max(ranges, axis=0))
