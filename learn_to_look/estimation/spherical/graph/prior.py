"""What is known before a stay's pictures speak. Without a URDF it fits any pan-tilt camera."""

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

_VIEW_RAD, _LOG_FOCAL_SIGMA = np.radians(50), 0.7  # two sigmas span views of 13 to 120 degrees
_STATED_FOCAL_SIGMA = 0.15  # of the logarithm, for one that the camera's driver states
_CENTRE_SIGMA = 0.02  # of the picture's longer side
_RADIAL_SIGMAS = 0.2, 0.1
_READOUT_S = 0.03
DEPTH_SCALE_SIGMA = 0.05  # users find their depth cameras 2 to 10% off
_TRAVEL_RAD = 4.0  # one sigma of each component of an axis, over the range of its servo
_LEAST_TRAVEL_RAD = 0.3  # stands in for a gain that is still near zero
_NOISE_RAD, _WOBBLE_RAD = np.radians([0.1, 0.02])
# Half the backlash: its mean, its sigma, and how far servos of one make differ.
_BACKLASH_RAD, BACKLASH_SIGMA_RAD, _BACKLASH_APART_RAD = np.radians([0.15, 0.35, 0.02])
STATED_OFFSET_M = 0.002  # a ruler's error
# Of the log of a room's typical inverse depth, in metres and in a unit that is only guessed:
ROOM_SIGMA, _UNITLESS_ROOM_SIGMA = 0.5, 0.7
# How far depths stray from that, smoothly and from patch to patch: from bare walls to clutter.
_SHAPE_SIGMA = 0.2
_SPREADS = (0.2, 0.07)
_LOG_SPREAD_SIGMAS = (0.7, 1.4)


@dataclass(frozen=True, eq=False)
class Prior:
    """What the user has `told`, until earlier stays have `learned` more than that.

    The known points are kept in order. So many were seen before this stay, and so many of those
    are part of what was learned.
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
    is_metric: bool = False  # whether the lens's offset was told, or has been learned, in metres

    @classmethod
    def of(
        cls,
        layout: Layout,
        sizes: Array,
        span: Array,
        settings: Settings,
        readings: Readings | None,
    ) -> Prior:
        """Parameters that get no sigma here are held, until a proposal frees them."""
        sides = sizes.max(1)
        nominal = 0.0 if readings else abs(settings.nominal_gain)
        mean, sigmas = np.zeros((2, len(layout.names)))
        focal = layout.lenses[:, FOCAL]
        centre = layout.lenses[:, CENTRE]
        mean[focal] = np.log(sides / 2 / np.tan(_VIEW_RAD / 2))
        sigmas[focal] = _LOG_FOCAL_SIGMA
        mean[centre] = (sizes - 1) / 2
        sigmas[centre] = _CENTRE_SIGMA * sides[:, None]
        sigmas[layout.lenses[:, RADIAL]] = _RADIAL_SIGMAS
        sigmas[layout.readout] = _READOUT_S
        mean[layout.room][:3] = np.log([1 / settings.scene_distance_m, *_SPREADS])
        sigmas[layout.room][:3] = ROOM_SIGMA, *_LOG_SPREAD_SIGMAS
        sigmas[layout.depth_shape] = _SHAPE_SIGMA
        sigmas[layout.depth_scale] = DEPTH_SCALE_SIGMA
        if readings:
            mean[layout.order] = 1
        else:
            sigmas[layout.axes] = nominal or np.repeat(_TRAVEL_RAD / span, 3)
            mean[layout.order] = sigmas[layout.order] = 0.5
            if any(settings.lens_offset_m):
                mean[layout.offset] = settings.lens_offset_m
                sigmas[layout.offset] = sigmas[layout.gaps] = STATED_OFFSET_M
            else:
                sigmas[layout.inverse_depth] = _UNITLESS_ROOM_SIGMA
        stated = Gaussian(mean, np.diag(sigmas**2))
        is_metric = bool(readings) or any(settings.lens_offset_m)
        noise = usual_noise(len(span))
        prior = cls(stated, span, nominal, noise, readings=readings, is_metric=is_metric)
        return prior.read_as(readings.first(span)) if readings else prior

    def read_as(self, name: str) -> Prior:
        """With what the URDF tells, under one of its readings."""
        assert self.readings
        origins = self.readings.origins(name)
        return replace(self, stated=self.stated.replaced(origins.entries, *origins.prior))

    def states_lens(self, entries: Array) -> bool:
        """Whether another calibration has given that lens."""
        return bool(
            self.stated.covariance[entries[FOCAL], entries[FOCAL]] < 2 * _STATED_FOCAL_SIGMA**2
        )

    def with_lens(self, lens: Lens, entries: Array) -> Prior:
        """With a lens that another calibration gave. Pictures can overrule it, as it may be old."""
        focal = entries[FOCAL, None]
        stated = self.stated.held(focal, 0).widened(focal, _STATED_FOCAL_SIGMA)
        return replace(self, stated=stated.moved(entries, lens.parameters))

    def gaussian(self, head: SphericalBelief) -> Gaussian:
        """Backlash is known in radians, so a head's gains turn that into set-points."""
        if self.learned:
            return self.learned
        gains = self.gains(head)
        backlash = head.layout.half_backlash
        in_radians = BACKLASH_SIGMA_RAD**2 + _BACKLASH_APART_RAD**2 * np.eye(len(gains))
        covariance = self.stated.covariance.copy()
        covariance[backlash, backlash] = in_radians / np.outer(gains, gains)
        return Gaussian(self.stated.mean, covariance).moved(backlash, _BACKLASH_RAD / gains)

    def gains(self, head: SphericalBelief) -> Array:
        """Radians for each unit of set-point, and a usual gain for one that is still unknown."""
        gains = np.where(head.axis_sigma < 1, head.motors.gains, _TRAVEL_RAD / self.span)
        return np.asarray(gains.clip(_LEAST_TRAVEL_RAD / self.span))


def usual_noise(servos: int) -> Noise:
    return Noise(np.r_[np.full(servos, _NOISE_RAD), _WOBBLE_RAD] ** 2, np.ones(servos + 1))
