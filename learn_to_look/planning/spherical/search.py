"""Where a target that is not in view may be, and which look is likeliest to show it soon.

The belief is a set of weighted particles, each on a random walk. A view that shows no target
lowers the weights of those in it. This is the choice of viewpoint in Daucé's "Active fovea-based
vision through computationally-effective model-based prediction" (2018), for a yes or no.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, low_discrepancy_order
from learn_to_look.geometry.sphere import Grid, azimuth_elevation
from learn_to_look.planning.limits import spread_postures
from learn_to_look.planning.spherical.centring import centring
from learn_to_look.planning.spherical.workspace import in_view
from learn_to_look.planning.targets import Target
from learn_to_look.timing.ramps import Caps

_PARTICLES = 3000
_POSTURES = 225
_POSTURES_WITH_SPARE_JOINTS = 50
_CELLS_IN_A_VIEW = 10  # along its shorter side
_MOST_ROWS = 120  # of cells, from pole to pole
_LAST_STEP_RAD = 0.1  # of a centring: a candidate's gaze need only be roughly right
# Of the picture's shorter side. A look is chosen for what lies within it, and what lies within half
# of it counts as seen. So no look is repeated for the sake of its very edge.
_BORDER = 0.1
_DETECTION_CHANCE = 0.6  # the chance in one frame, with caution: a detector's misses come in runs
_BLURRING_RAD_S = 0.5  # the speed of the gaze that halves that chance
# How a target walks. It changes its pace at this rate, and then stands as often as it goes on:
_CHANGES_PER_S = 0.4
_WALK_RAD_S = np.array([0.35, 0.03])  # one sigma, sideways and upwards
_PACE_SIGMA = 0.3  # of the log of its speed, about the speed at which it was last seen
_SAME_HEIGHT_RAD = 0.15
_SAME_PLACE_RAD = 0.12
_HIDDEN_S = 1.0  # the mean time that one which is lost on its way stays behind something
_STANDING_RAD_S = 0.03
# The odds of where it is. The first three take a clue:
_ON_ITS_WAY = 10
_FURTHER_ON = 3
_AT_ITS_HEIGHT = 4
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
        """The azimuth and elevation at which it was last seen."""
        return np.array(azimuth_elevation(self.direction))

    @property
    def velocity(self) -> Array:
        """The rates of its azimuth and elevation, in rad/s."""
        return _wrapped(np.array(azimuth_elevation(self.ahead)) - self.bearing) / self.ahead_s


class Search:
    """A particle filter for one target that is out of sight.

    `places` are directions in which such targets have been seen. Times are on any one clock.
    """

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
        self._draw_particles(coverage, clue, places)
        self._walk_until(now_s)

    @property
    def chances(self) -> Array:
        """For each of the `directions`, the chance that the target is there, undetected so far."""
        return self._by_cell(self._weights)

    @property
    def seen_share(self) -> float:
        """The share of the field of regard that has been searched."""
        return float(np.average(self._unseen < 0.5, weights=self._areas))

    def note_view(self, now_s: float, shafts: Array, speed_rad_s: float, frames: float) -> None:
        """Records that the detector saw no target in so many frames, with the shafts there."""
        self._walk_until(now_s)
        missed = (1 - _DETECTION_CHANCE / (1 + (speed_rad_s / _BLURRING_RAD_S) ** 2)) ** frames
        is_seen = self._sees(shafts[None], self.directions, _BORDER / 2)[0]
        is_shown = np.isin(self._cells(), self._in_regard[is_seen]) & (self._hidden_until_s < now_s)
        self._weights[is_shown] *= missed
        self._unseen[is_seen] *= missed

    def next_posture(self, shafts: Array, caps: Caps, pause_s: float) -> Array:
        """Returns the posture with the best chance of a detection, for the time that it takes."""
        turns_rad = np.abs(self._postures - shafts)
        top_speeds = np.minimum(caps.speeds_rad_s, np.sqrt(turns_rad * caps.acceleration_rad_s2))
        travel_s = turns_rad / (top_speeds + 1e-9) + top_speeds / caps.acceleration_rad_s2
        in_sight = self._by_cell(self._weights * (self._hidden_until_s < self._time_s + pause_s))
        rates = self._cell_views @ in_sight / (travel_s.max(1) + pause_s)
        return np.asarray(self._postures[rates.argmax()])

    def _by_cell(self, weights: Array) -> Array:
        """Returns the sum of the particles' weights in the cell of each of the `directions`."""
        sums = np.bincount(self._cells(), weights, self._grid.width * self._grid.height)
        return np.asarray(sums[self._in_regard])

    def _cells(self) -> Array:
        """Returns the cell of the grid that each particle is in."""
        grid = self._grid
        columns = np.floor((np.pi - self._bearings[:, 0]) / grid.step) % grid.width
        rows = np.floor((np.pi / 2 - self._bearings[:, 1]) / grid.step).clip(0, grid.height - 1)
        return np.asarray(rows * grid.width + columns, int)

    def _sees(self, postures: Array, directions: Array, border: float) -> Array:
        """Returns which directions each posture shows, leaving out a border of the picture."""
        belief = self._belief
        R_base_cameras = belief.R_base_world @ belief.motors.at(postures).R_world_camera
        return in_view(belief.lens, R_base_cameras, directions, border * min(belief.size))

    def _prior_masses(
        self, cells: Array, coverage: Coverage, clue: Clue | None, places: Sequence[Array]
    ) -> Array:
        """Returns the odds that the target is in each cell, unless it is still on its way."""
        sources = [
            (_ANYWHERE, np.ones(len(cells))),
            (_AT_A_USUAL_PLACE, self._near(np.reshape(places, (-1, 3)))),
            (_WHERE_THINGS_MOVE, self._near(_where_things_move(self._belief, coverage))),
        ]
        if clue:
            sideways_rad, upwards_rad = _wrapped(cells - clue.bearing).T
            at_its_height = np.exp(-((upwards_rad / _SAME_HEIGHT_RAD) ** 2) / 2)
            is_ahead = np.sign(sideways_rad) * clue.velocity[0] > _STANDING_RAD_S
            sources.append((_AT_ITS_HEIGHT, at_its_height))
            sources.append((_FURTHER_ON, np.where(is_ahead, at_its_height, 0.0)))
        masses = np.zeros(len(cells))
        for odds, density in sources:
            masses += odds * density * self._areas / (density @ self._areas + 1e-9)
        return masses

    def _draw_particles(
        self, coverage: Coverage, clue: Clue | None, places: Sequence[Array]
    ) -> None:
        """Draws the particles from the prior. Their `_bearings` are azimuths and elevations."""
        rng = self._rng
        cells = np.column_stack(azimuth_elevation(self.directions))
        masses = self._prior_masses(cells, coverage, clue, places)
        total = float(masses.sum())
        on_its_way = round(_PARTICLES * _ON_ITS_WAY / (_ON_ITS_WAY + total)) if clue else 0
        elsewhere = _PARTICLES - on_its_way
        quantiles = (np.arange(elsewhere) + 0.5) / elsewhere  # systematic sampling
        drawn = cells[np.searchsorted(np.cumsum(masses), total * quantiles)]
        self._bearings = drawn + rng.uniform(-0.5, 0.5, drawn.shape) * self._grid.step
        self._velocities = self._new_velocities(elsewhere)
        self._hidden_until_s = np.full(_PARTICLES, -np.inf)
        if clue:
            self._hidden_until_s[elsewhere:] = clue.time_s + rng.exponential(_HIDDEN_S, on_its_way)
            paces = rng.lognormal(0, _PACE_SIGMA, (on_its_way, 1)) * clue.velocity
            paces += rng.normal(0, _WALK_RAD_S / 4, paces.shape)
            self._bearings = np.r_[self._bearings, np.tile(clue.bearing, (on_its_way, 1))]
            self._velocities = np.r_[self._velocities, paces]
        self._weights = np.full(_PARTICLES, 1 / _PARTICLES)

    def _near(self, directions: Array) -> Array:
        """Returns a soft count of the directions that lie near each cell."""
        return np.asarray(np.exp((self.directions @ directions.T - 1) / _SAME_PLACE_RAD**2).sum(1))

    def _new_velocities(self, count: int) -> Array:
        walks = self._rng.random((count, 1)) < 0.5
        return np.where(walks, self._rng.normal(0, _WALK_RAD_S, (count, 2)), 0.0)

    def _walk_until(self, now_s: float) -> None:
        """Moves the particles on to a time. Each changes its velocity at most once on the way."""
        elapsed_s = max(now_s - self._time_s, 0.0)
        self._time_s = now_s
        kept_s = self._rng.exponential(1 / _CHANGES_PER_S, (_PARTICLES, 1)).clip(max=elapsed_s)
        self._bearings += kept_s * self._velocities
        changes = kept_s[:, 0] < elapsed_s
        self._velocities[changes] = self._new_velocities(int(changes.sum()))
        self._bearings += (elapsed_s - kept_s) * self._velocities


def _wrapped(angles_rad: Array) -> Array:
    return np.asarray((angles_rad + np.pi) % (2 * np.pi) - np.pi)


def _candidates(belief: SphericalBelief, limits: Array) -> Array:
    """Returns postures all over the limits. Spare joints stand as they would for a look."""
    if len(limits) <= 2:
        return spread_postures(limits, _POSTURES)
    postures = spread_postures(limits, 3 ** len(limits))
    chosen = postures[low_discrepancy_order(len(postures))[:_POSTURES_WITH_SPARE_JOINTS]]
    gazes = belief.motors.at(chosen).R_world_camera @ belief.lens.gaze
    middle = limits.mean(1)
    candidates = []
    for gaze in gazes:
        shafts, _ = centring(belief, Target.along(gaze), middle, limits, _LAST_STEP_RAD)
        candidates.append(shafts)
    return np.array(candidates)


def _where_things_move(belief: SphericalBelief, coverage: Coverage) -> Array:
    """Returns the directions, in the base frame, of the views' cells that keep changing."""
    views, rows, columns = np.nonzero(coverage.motions > 0.5)
    _, height, width = coverage.motions.shape
    pixels = (np.c_[columns, rows] + 0.5) / (width, height) * belief.size
    rays = np.einsum("nij,nj->ni", coverage.R_world_camera[views], belief.lens.rays(pixels))
    return np.asarray(rays @ belief.R_base_world.T)
