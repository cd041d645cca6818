"""Where a target that is not in view may be, and which look is likeliest to show it soon.

The belief is a cloud of weighted guesses, each of which walks about. A view that shows no target
lowers the weights of those in it. This is the choice of viewpoint in Daucé's "Active fovea-based
vision through computationally-effective model-based prediction" (2018), for a yes or no.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, scattered
from learn_to_look.geometry.sphere import Grid, azimuth_elevation
from learn_to_look.planning.limits import spread_postures
from learn_to_look.planning.spherical.centring import centring
from learn_to_look.planning.spherical.workspace import in_view
from learn_to_look.planning.targets import Target
from learn_to_look.timing.ramps import Caps

_GUESSES = 3000
_POSTURES = 225
_POSTURES_WITH_SPARE_JOINTS = 50
_CELLS_IN_A_VIEW, _MOST_ROWS = 10, 120  # along its shorter side; and from pole to pole
# Of the picture's shorter side. A look is chosen for what lies within it, and what lies within half
# of it counts as seen. So no look is repeated for the sake of its very edge.
_BORDER = 0.1
_DETECTED = 0.6  # the chance in one frame, with caution: a detector's misses come in runs
_BLURRING_RAD_S = 0.5  # the speed of the gaze that halves that chance
# How a target walks. It changes its pace at this rate, and then stands as often as it goes on:
_CHANGES_PER_S, _WALK_RAD_S = 0.4, np.array([0.35, 0.03])  # one sigma, sideways and upwards
_SAME_HEIGHT_RAD = 0.15
_SAME_PLACE_RAD = 0.12
_HIDDEN_S = 1.0  # the mean time that one which is lost on its way stays behind something
_STANDING_RAD_S = 0.03
# The odds of where it is. The first three take a clue:
_ON_ITS_WAY, _FURTHER_ON, _AT_ITS_HEIGHT = 10, 3, 4
_AT_A_USUAL_PLACE = 2
_WHERE_THINGS_MOVE = 1
_ANYWHERE = 2


@dataclass(frozen=True, eq=False)
class Clue:
    """Where the target was last seen in the base frame, and where it was heading a moment on."""

    time_s: float
    direction: Array
    ahead: Array
    ahead_s: float

    @property
    def bearing(self) -> Array:
        return np.array(azimuth_elevation(self.direction))

    @property
    def velocity(self) -> Array:
        """Of its azimuth and elevation."""
        return _wrapped(np.array(azimuth_elevation(self.ahead)) - self.bearing) / self.ahead_s


class Search:
    """`places` are directions in which its like has been seen. Times are on any one clock."""

    def __init__(
        self,
        belief: SphericalBelief,
        coverage: Coverage,
        limits: Array,
        clue: Clue | None,
        places: Sequence[Array],
        now_s: float,
    ) -> None:
        self._belief = belief
        self._rng = np.random.default_rng(0)
        rows = int(min(_CELLS_IN_A_VIEW * np.pi / belief.lens.view_rad.min(), _MOST_ROWS))
        self._grid = Grid.globe(rows)
        cells = self._grid.direction(np.arange(2 * rows), np.arange(rows)[:, None]).reshape(-1, 3)
        self._postures = _candidates(belief, limits)
        sees = self._sees(self._postures, cells, _BORDER)
        self._in_regard = np.flatnonzero(sees.any(0))
        self._cell_views = sees[:, self._in_regard].astype(np.float32)
        self.directions = cells[self._in_regard]  # of the cells that the head can turn to see
        self._areas = np.hypot(*self.directions[:, :2].T)
        self._unseen = np.ones(len(self.directions))  # the chance of missing what stood there
        self._time_s = clue.time_s if clue else now_s
        self._guess(coverage, clue, places)
        self._walk_until(now_s)

    @property
    def chances(self) -> Array:
        """For each of the `directions`: that the target is there, and has escaped notice so far."""
        return self._by_cell(self._weights)

    @property
    def seen_share(self) -> float:
        """Of the field of regard."""
        return float(np.average(self._unseen < 0.5, weights=self._areas))

    def note_view(self, now_s: float, shafts: Array, speed_rad_s: float, frames: float) -> None:
        """So many of the detector's frames, with the shafts there, have shown no target."""
        self._walk_until(now_s)
        missed = (1 - _DETECTED / (1 + (speed_rad_s / _BLURRING_RAD_S) ** 2)) ** frames
        is_seen = self._sees(shafts[None], self.directions, _BORDER / 2)[0]
        is_shown = np.isin(self._cells(), self._in_regard[is_seen]) & (self._hidden_until_s < now_s)
        self._weights[is_shown] *= missed
        self._unseen[is_seen] *= missed

    def next_posture(self, shafts: Array, caps: Caps, pause_s: float) -> Array:
        """Returns the one with the best chance of a detection, for the time that it takes."""
        turns_rad = np.abs(self._postures - shafts)
        top_speeds = np.minimum(caps.speeds_rad_s, np.sqrt(turns_rad * caps.acceleration_rad_s2))
        travel_s = turns_rad / (top_speeds + 1e-9) + top_speeds / caps.acceleration_rad_s2
        in_sight = self._by_cell(self._weights * (self._hidden_until_s < self._time_s + pause_s))
        rates = self._cell_views @ in_sight / (travel_s.max(1) + pause_s)
        return np.asarray(self._postures[rates.argmax()])

    def _by_cell(self, weights: Array) -> Array:
        sums = np.bincount(self._cells(), weights, self._grid.width * self._grid.height)
        return np.asarray(sums[self._in_regard])

    def _cells(self) -> Array:
        """Returns the cell of the grid that each guess is in."""
        grid = self._grid
        columns = np.floor((np.pi - self._bearings[:, 0]) / grid.step) % grid.width
        rows = np.floor((np.pi / 2 - self._bearings[:, 1]) / grid.step).clip(0, grid.height - 1)
        return np.asarray(rows * grid.width + columns, int)

    def _sees(self, postures: Array, directions: Array, border: float) -> Array:
        belief = self._belief
        R_base_cameras = belief.R_base_world @ belief.motors.at(postures).R_world_camera
        return in_view(belief.lens, R_base_cameras, directions, border * min(belief.size))

    def _guess(self, coverage: Coverage, clue: Clue | None, places: Sequence[Array]) -> None:
        """Draws the guesses. Their `_bearings` are azimuths and elevations."""
        rng = self._rng
        cells = np.column_stack(azimuth_elevation(self.directions))
        moving = _where_things_move(self._belief, coverage)
        sources = [
            (_ANYWHERE, np.ones(len(cells))),
            (_AT_A_USUAL_PLACE, self._near(np.reshape(places, (-1, 3)))),
            (_WHERE_THINGS_MOVE, self._near(moving)),
        ]
        if clue:
            sideways_rad, upwards_rad = _wrapped(cells - clue.bearing).T
            at_its_height = np.exp(-((upwards_rad / _SAME_HEIGHT_RAD) ** 2) / 2)
            is_ahead = np.sign(sideways_rad) * clue.velocity[0] > _STANDING_RAD_S
            sources += [(_AT_ITS_HEIGHT, at_its_height), (_FURTHER_ON, at_its_height * is_ahead)]
        masses = sum(
            odds * shape * self._areas / (shape @ self._areas + 1e-9) for odds, shape in sources
        )
        total = float(np.sum(masses))
        on_its_way = round(_GUESSES * _ON_ITS_WAY / (_ON_ITS_WAY + total)) if clue else 0
        steps = (np.arange(_GUESSES - on_its_way) + 0.5) / (_GUESSES - on_its_way)
        drawn = cells[np.searchsorted(np.cumsum(masses), total * steps)]
        self._bearings = drawn + rng.uniform(-0.5, 0.5, drawn.shape) * self._grid.step
        self._velocities = self._new_velocities(len(drawn))
        self._hidden_until_s = np.full(_GUESSES, -np.inf)
        if clue:
            self._hidden_until_s[len(drawn) :] = clue.time_s + rng.exponential(
                _HIDDEN_S, on_its_way
            )
            paces = rng.lognormal(0, 0.3, (on_its_way, 1)) * clue.velocity
            paces += rng.normal(0, _WALK_RAD_S / 4, paces.shape)
            self._bearings = np.r_[self._bearings, np.tile(clue.bearing, (on_its_way, 1))]
            self._velocities = np.r_[self._velocities, paces]
        self._weights = np.full(_GUESSES, 1 / _GUESSES)

    def _near(self, directions: Array) -> Array:
        """Returns how many of them lie near each cell."""
        return np.asarray(np.exp((self.directions @ directions.T - 1) / _SAME_PLACE_RAD**2).sum(1))

    def _new_velocities(self, count: int) -> Array:
        walks = self._rng.random((count, 1)) < 0.5
        return np.asarray(walks * self._rng.normal(0, _WALK_RAD_S, (count, 2)))

    def _walk_until(self, now_s: float) -> None:
        elapsed_s = max(now_s - self._time_s, 0.0)
        self._time_s = now_s
        kept_s = self._rng.exponential(1 / _CHANGES_PER_S, (_GUESSES, 1)).clip(max=elapsed_s)
        self._bearings += kept_s * self._velocities
        changes = kept_s[:, 0] < elapsed_s
        self._velocities[changes] = self._new_velocities(int(changes.sum()))
        self._bearings += (elapsed_s - kept_s) * self._velocities


def _wrapped(angles_rad: Array) -> Array:
    return np.asarray((angles_rad + np.pi) % (2 * np.pi) - np.pi)


def _candidates(belief: SphericalBelief, limits: Array) -> Array:
    """Returns postures all over the limits. Spare joints stand as they would for a look."""
    postures = spread_postures(limits, _POSTURES)
    if len(limits) <= 2:
        return postures
    postures = spread_postures(limits, 3 ** len(limits))
    chosen = postures[scattered(len(postures))[:_POSTURES_WITH_SPARE_JOINTS]]
    gazes = belief.motors.at(chosen).R_world_camera @ belief.lens.gaze
    middle = limits.mean(1)
    return np.array([centring(belief, Target.along(g), middle, limits, 0.1)[0] for g in gazes])


def _where_things_move(belief: SphericalBelief, coverage: Coverage) -> Array:
    """Returns the directions, in the base frame, of the views' cells that keep changing."""
    views, rows, columns = np.nonzero(coverage.motions > 0.5)
    pixels = (np.c_[columns, rows] + 0.5) / coverage.motions.shape[:0:-1] * belief.size
    rays = np.einsum("nij,nj->ni", coverage.R_world_camera[views], belief.lens.rays(pixels))
    return np.asarray(rays @ belief.R_base_world.T)
