"""What is known before a stay's first picture. Without a URDF it fits any pan-tilt camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.readings import Readings
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.lens import CENTRE, FOCAL, RADIAL, Lens
from learn_to_look.settings import Settings

_VIEW_RAD = np.radians(50)
_LOG_FOCAL_SIGMA = 0.7  # two sigmas span views of 13 to 120 degrees
_STATED_FOCAL_SIGMA = 0.15  # of the logarithm, for one that the camera's driver states
_CENTRE_SIGMA = 0.02  # of the picture's longer side
_RADIAL_SIGMAS = 0.2, 0.1
_READOUT_SIGMA_S = 0.03
DEPTH_SCALE_SIGMA = 0.05  # users find their depth cameras 2 to 10% off

_TRAVEL_RAD = 4.0  # one sigma of each component of an axis, over the range of its servo
_LEAST_TRAVEL_RAD = 0.3  # stands in for a gain that is still near zero
_NOISE_RAD = np.radians(0.1)  # one sigma about a servo's own axis
_WOBBLE_RAD = np.radians(0.02)  # one sigma about any axis
_BACKLASH_RAD = np.radians(0.15)  # the mean of half the backlash
BACKLASH_SIGMA_RAD = np.radians(0.35)  # its sigma, which all servos share
_BACKLASH_APART_RAD = np.radians(0.02)  # how far servos of one make differ in it
_STATED_OFFSET_M = 0.002  # a ruler's error

ROOM_SIGMA = 0.5  # of the log of a room's typical inverse depth, in metres
_UNITLESS_ROOM_SIGMA = 0.7  # of the same, in a unit that is only guessed
_SHAPE_SIGMA = 0.2  # of each term of the room's shape
# How far depths stray, smoothly and from patch to patch. The sigmas span bare walls to clutter.
_SPREADS = (0.2, 0.07)
_LOG_SPREAD_SIGMAS = (0.7, 1.4)


@dataclass(frozen=True, eq=False)
class Prior:
    """What the user has `stated`, until earlier stays have `learned` more than that.

    The known points are kept in order. The first `points_before` were seen before this stay, and
    the first `points_learned` of those are part of what was learned.
    """

    stated: Gaussian
    span: Array  # of each servo's set-points
    nominal_gain: float  # radians for each unit of set-point; 0 if unknown
    noise: Noise
    endless: Array | bool = False  # which servos have no end stop
    learned: Gaussian | None = None
    suspicion: float = 0.0  # nats for a change of the head, by the way that the last stay ended
    points_before: int = 0
    points_learned: int = 0
    readings: Readings | None = None  # of the URDF, if there is one
    is_metric: bool = False  # whether the lens's offset was stated or learned in metres

    @classmethod
    def of(
        cls,
        layout: Layout,
        sizes: Array,
        span: Array,
        settings: Settings,
        readings: Readings | None,
    ) -> Prior:
        """Returns the first stay's prior, for cameras with frames of `sizes` (cameras, 2).

        Parameters that get no sigma here are held, until a proposal frees them.
        """
        nominal = 0.0 if readings else abs(settings.nominal_gain)
        mean, sigmas = _lenses_and_room(layout, sizes, settings.scene_distance_m)
        if readings:
            mean[layout.order] = 1
        else:
            sigmas[layout.axes] = nominal or np.repeat(_TRAVEL_RAD / span, 3)
            mean[layout.order] = 0.5  # either joint may carry the other
            sigmas[layout.order] = 0.5
            if any(settings.lens_offset_m):
                mean[layout.offset] = settings.lens_offset_m
                sigmas[layout.offset] = _STATED_OFFSET_M
                sigmas[layout.gaps] = _STATED_OFFSET_M
            else:
                sigmas[layout.inverse_depth] = _UNITLESS_ROOM_SIGMA
        stated = Gaussian(mean, np.diag(sigmas**2))
        is_metric = bool(readings) or any(settings.lens_offset_m)
        noise = _usual_noise(len(span))
        prior = cls(stated, span, nominal, noise, readings=readings, is_metric=is_metric)
        return prior.read_as(readings.first(span)) if readings else prior

    def read_as(self, name: str) -> Prior:
        """Returns the prior with the URDF's origins, under the reading of that name."""
        assert self.readings
        origins = self.readings.origins(name)
        return replace(self, stated=self.stated.replaced(origins.entries, *origins.prior))

    def states_lens(self, entries: Array) -> bool:
        """Returns whether another calibration has given the lens at these entries."""
        focal = entries[FOCAL]
        return bool(self.stated.covariance[focal, focal] < 2 * _STATED_FOCAL_SIGMA**2)

    def with_lens(self, lens: Lens, entries: Array) -> Prior:
        """Returns the prior with a lens from another calibration.

        Its sigmas are wide enough for pictures to overrule it, since it may be out of date.
        """
        focal = entries[FOCAL, None]
        stated = self.stated.held(focal, 0).widened(focal, _STATED_FOCAL_SIGMA)
        return replace(self, stated=stated.moved(entries, lens.parameters))

    def gaussian(self, head: SphericalBelief) -> Gaussian:
        """Returns the prior over the parameters: the learned one, or else the stated one.

        The usual backlash is known in radians, so the head's gains g convert it to set-points:

            mean_i = backlash / g_i,    covariance_ij = (sigma^2 + apart^2 delta_ij) / (g_i g_j)
        """
        if self.learned:
            return self.learned
        gains = self.gains(head)
        backlash = head.layout.half_backlash
        in_radians = BACKLASH_SIGMA_RAD**2 + _BACKLASH_APART_RAD**2 * np.eye(len(gains))
        covariance = self.stated.covariance.copy()
        covariance[backlash, backlash] = in_radians / np.outer(gains, gains)
        return Gaussian(self.stated.mean, covariance).moved(backlash, _BACKLASH_RAD / gains)

    def gains(self, head: SphericalBelief) -> Array:
        """Returns the radians (servos,) for a unit of set-point, with a usual gain if unknown."""
        gains = np.where(head.axis_sigma < 1, head.motors.gains, _TRAVEL_RAD / self.span)
        return np.asarray(gains.clip(_LEAST_TRAVEL_RAD / self.span))


def _lenses_and_room(layout: Layout, sizes: Array, distance_m: float) -> tuple[Array, Array]:
    """Returns the means (p,) and sigmas (p,) for any camera in any room, and 0 for the rest."""
    mean = np.zeros(len(layout.names))
    sigmas = np.zeros(len(layout.names))
    sides = sizes.max(1)
    focal = layout.lenses[:, FOCAL]
    centre = layout.lenses[:, CENTRE]
    mean[focal] = np.log(sides / 2 / np.tan(_VIEW_RAD / 2))
    sigmas[focal] = _LOG_FOCAL_SIGMA
    mean[centre] = (sizes - 1) / 2
    sigmas[centre] = _CENTRE_SIGMA * sides[:, None]
    sigmas[layout.lenses[:, RADIAL]] = _RADIAL_SIGMAS
    sigmas[layout.readout] = _READOUT_SIGMA_S
    sigmas[layout.depth_scale] = DEPTH_SCALE_SIGMA

    mean[layout.inverse_depth] = np.log(1 / distance_m)
    sigmas[layout.inverse_depth] = ROOM_SIGMA
    mean[layout.depth_spreads] = np.log(_SPREADS)
    sigmas[layout.depth_spreads] = _LOG_SPREAD_SIGMAS
    sigmas[layout.depth_shape] = _SHAPE_SIGMA
    return mean, sigmas


def _usual_noise(servos: int) -> Noise:
    return Noise(np.r_[np.full(servos, _NOISE_RAD), _WOBBLE_RAD] ** 2, np.ones(servos + 1))
