"""What is assumed before the pictures speak. Without a URDF it fits any pan-tilt camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from learn_to_look.estimation.results import Camera
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import far_inverse_depth
from learn_to_look.estimation.spherical.head.origins import Origins
from learn_to_look.estimation.spherical.head.shrinkage import pooled_covariance, prior_variances
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.lens import ASPECT, CENTRE, FOCAL, RADIAL, TANGENTIAL, PlumbBob
from learn_to_look.settings import Settings

_VIEW_RAD, _LOG_FOCAL_SIGMA = np.radians(50), 0.7  # two sigmas span views of 13 to 120 degrees
_ASSUMED_FOCAL_SIGMA = 0.15  # of the logarithm, for one that the camera's driver states
_CENTRE_SIGMA = 0.02  # of the picture's longer side
_RADIAL_SIGMAS = 0.2, 0.1
_TRAVEL_RAD = 4.0  # one sigma of each component of an axis, over the range of its servo
_LEAST_TRAVEL_RAD = 0.3  # stands in for a gain that is still near zero
_NOMINAL_GAIN_SIGMA = 0.25  # hobby servos are this far off their data sheets
NOISE_RAD, _WOBBLE_RAD = np.radians([0.1, 0.02])
_HALF_BACKLASH_RAD = np.radians([0.15, 0.35])  # mean and sigma
_UNLIKE_PLAY_RAD = np.geomspace(0.02, 1, 4) * _HALF_BACKLASH_RAD[1]  # servos of one make, or not
_CURVATURE_PER_RAD = np.geomspace(1e-4, 0.03, 4)  # sigmas, from a fine encoder's to a cheap one's
_FIRST_GEARS = 0.02, 0.002  # the sigmas of curvature and play over a range, until gains are known
_TOLD_OFFSET_M = 0.002  # a ruler's error
USUAL_FORWARD_OFFSET = 0.02  # of the room's typical distance, for a lens ahead of the pivot
_FAR_INVERSE_DEPTHS = np.array([0.25, 0.85])  # over the typical one: a deep room's, a shallow one's
_GUESS_SIGMA = 0.001  # of that distance; any wider, and how things happen to lie would bend it
_ASKEW = 0.1  # of such an offset: a camera that is not square to it has so much to one side
_GAP_SHARE = 0.3  # of the lens's offset: axes miss each other by less than the lens misses them
_ROOM_SIGMA = 0.4  # of the log of a room's typical inverse depth
FIXED = 1e-5  # the sigma of what is not to be learned
NEVER = 1e-12  # the same for what adds up over all the way that a servo ever travels
# Most heads have next to none of these, and some have plenty: one sigma of each kind.
_SIDEWAYS_OFFSET_M = np.array([0.001, 0.05])
_LOG_ASPECT = np.array([1e-4, 0.2])
_TANGENTIAL = np.array([1e-5, 0.002])
_UNPROVEN = -5.0  # log odds of an offset: free depths can explain a little of any residual
_RARE = -15.0  # log odds of those two, which can pass for an offset lens
_UNLIKELY = 1e-3  # so once their chance is above this, an offset is let compete with them
_AXES_KNOWN, _AXIS_SEEN = 0.03, 0.5  # an axis's sigma, as a share of its gain
_SOUND_CHI2 = 4.0  # for each number: a URDF that is further off than this is trusted less
_MEMORY = 200  # fixations: what earlier rooms taught fades over this many, so wear is followed
_ROOMS_MEMORY = 10  # fixations in one room that count as much for its depth as all earlier rooms
_NOISE_MEMORY = 20  # samples
_REMOUNTED = 9.0  # times the variance, for what a remount should leave as it was


def usual_noise(servos: int) -> Array:
    """The variances of `SphericalBelief.noise_variances`."""
    return np.asarray(np.r_[np.full(servos, NOISE_RAD), _WOBBLE_RAD] ** 2)


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian over the parameters, and a belief in each gain's size whatever its direction."""

    mean: Array
    covariance: Array
    adaptable: Array  # which entries are still only a guess at their kind; see `adapted`
    gains: Array  # radians for each unit of set-point; 0 if unknown
    gain_sigmas: Array  # as shares
    noise_variances: Array
    noise_samples: Array
    span: Array  # of each servo's set-points

    @classmethod
    def ignorant(
        cls,
        layout: Layout,
        sizes: Array,
        span: Array,
        settings: Settings,
        origins: Origins | None,
    ) -> Prior:
        sides, count, nominal = sizes.max(1), len(span), abs(settings.nominal_gain) * (not origins)
        mean, sigmas = np.zeros(len(layout.names)), np.full(len(layout.names), FIXED)
        focal, centre = layout.lenses[:, FOCAL], layout.lenses[:, CENTRE]
        mean[focal], sigmas[focal] = np.log(sides / 2 / np.tan(_VIEW_RAD / 2)), _LOG_FOCAL_SIGMA
        mean[centre], sigmas[centre] = (sizes - 1) / 2, _CENTRE_SIGMA * sides[:, None]
        sigmas[layout.lenses[:, RADIAL]] = _RADIAL_SIGMAS
        sigmas[layout.creep], sigmas[layout.lean] = NEVER, FIXED * span
        sigmas[layout.curvature], sigmas[layout.half_backlash] = (
            _FIRST_GEARS[0] / span,
            _FIRST_GEARS[1] * span,
        )
        mean[layout.inverse_depth] = -np.log(settings.scene_distance_m)
        if origins or any(settings.lens_offset_m):  # else the room's depth is the unit of length
            sigmas[layout.inverse_depth] = _ROOM_SIGMA
        adaptable = np.zeros(len(mean), bool)
        adaptable[layout.gears] = True
        adaptable[layout.lenses[:, ASPECT]] = adaptable[layout.lenses[:, TANGENTIAL]] = True
        if origins:
            mean[layout.order], covariance = 1, np.diag(sigmas**2)
            mean[origins.entries], covariance[np.ix_(origins.entries, origins.entries)] = (
                origins.prior()
            )
        else:
            sigmas[layout.axes] = np.repeat(
                np.full(count, nominal) if nominal else _TRAVEL_RAD / span, 3
            )
            mean[layout.order] = sigmas[layout.order] = 0.5
            mean[layout.offset] = settings.lens_offset_m
            sigmas[layout.offset][:2] = _SIDEWAYS_OFFSET_M.mean()
            adaptable[np.r_[layout.order, layout.lever]], covariance = True, np.diag(sigmas**2)
        gains = np.full(count, nominal), np.full(count, _NOMINAL_GAIN_SIGMA)
        return cls(
            mean, covariance, adaptable, *gains, usual_noise(count), np.ones(count + 1), span
        )

    @property
    def is_fresh(self) -> bool:
        """Whether it holds no earlier posterior."""
        return bool(self.adaptable.any())

    def for_next_room(self, belief: SphericalBelief, ignorant: Prior, fixations: int) -> Prior:
        """All that the head has learned, once the keyframes that taught it are dropped."""
        layout, room = belief.layout, belief.layout.inverse_depth
        # Only the lens and the gears wear, and no sigma grows beyond that of ignorance.
        wearing, variances = np.r_[layout.lens, layout.alpha], np.diag(belief.covariance)
        widest = np.maximum(np.diag(ignorant.covariance) / variances, 1)
        scales = np.ones(len(variances))
        scales[wearing] = np.sqrt(np.minimum(np.exp(fixations / _MEMORY), widest[wearing]))
        covariance = belief.covariance
        mean = self.mean[room] + (belief.mean - self.mean)[room] * fixations / (
            fixations + _ROOMS_MEMORY
        )
        # A small turn of the base passes for noise, until a stay is long enough to show otherwise.
        is_long = fixations >= _NOISE_MEMORY * belief.camera_count
        noise: SphericalBelief | Prior = belief if self.is_fresh or is_long else self
        inherited = replace(
            self,
            mean=belief.mean,
            covariance=covariance * np.outer(scales, scales),
            adaptable=np.zeros_like(self.adaptable),
            gains=np.zeros_like(self.gains),
            noise_variances=noise.noise_variances,
            noise_samples=np.minimum(noise.noise_samples, _NOISE_MEMORY),
        )
        return inherited.with_entries(room, mean, _ROOM_SIGMA**2)

    def remounted(self, belief: SphericalBelief, trail: Array) -> Prior:
        """This ignorant prior, for the lens and servos of a belief, put together another way."""
        layout = belief.layout
        same = np.r_[layout.lens, layout.gears]
        variances = _REMOUNTED * np.diag(belief.covariance)
        variances[layout.lenses[:, FOCAL]] = _LOG_FOCAL_SIGMA**2  # it may be zoomed or cropped
        # A horn may have come loose, or a false link have passed for play.
        variances[layout.half_backlash] = (_HALF_BACKLASH_RAD[1] / self._gains_of(belief)) ** 2
        prior = self.with_entries(same, belief.mean[same], variances[same])
        noise = belief.noise_variances, np.minimum(belief.noise_samples, _NOISE_MEMORY / 4)
        prior = replace(prior, noise_variances=noise[0], noise_samples=noise[1])
        if belief.described:
            return prior
        axes = belief.motors.after(trail).by_q.T
        gains = np.linalg.norm(axes, axis=1)
        prior = prior.with_entries(layout.axes, axes.ravel(), gains.repeat(3) ** 2 / 3)
        return replace(prior, gains=gains, gain_sigmas=self.gain_sigmas / 10)

    def with_entries(
        self, entries: slice | Array, mean: Array | float, variances: Array | float
    ) -> Prior:
        """This prior with some entries set anew, independent of the rest and no longer adapted."""
        new_mean, covariance, adaptable = (
            self.mean.copy(),
            self.covariance.copy(),
            self.adaptable.copy(),
        )
        new_mean[entries], adaptable[entries] = mean, False
        covariance[entries], covariance[:, entries] = 0, 0
        index = np.arange(len(new_mean))[entries]
        covariance[index, index] = variances
        return replace(self, mean=new_mean, covariance=covariance, adaptable=adaptable)

    def assuming(self, camera: Camera, entries: Array) -> Prior:
        """With a lens that another calibration gave. Pictures can overrule it, as it may be old."""
        (focal_x, _, centre_x), (_, focal_y, centre_y) = camera.matrix[:2]
        k1, k2, p1, p2 = np.r_[camera.distortion, np.zeros(4)][:4]
        tangential = (p1, p2) if camera.model == PlumbBob.ros_model else (0, 0)
        mean, scales = self.mean.copy(), np.ones(len(self.mean))
        mean[entries] = (
            np.log(focal_x),
            centre_x,
            centre_y,
            k1,
            k2,
            np.log(focal_y / focal_x),
            *tangential,
        )
        scales[entries[FOCAL]] = _ASSUMED_FOCAL_SIGMA / _LOG_FOCAL_SIGMA
        return replace(self, mean=mean, covariance=self.covariance * np.outer(scales, scales))

    def doubting_the_urdf(self, layout: Layout, factor: float) -> Prior:
        """With the sigmas of the URDF's angles so many times as wide."""
        scales = np.ones(len(self.mean))
        scales[layout.axes] = scales[layout.mount_turns] = scales[layout.placement][:3] = factor
        return replace(self, covariance=self.covariance * np.outer(scales, scales))

    def adapted(self, belief: SphericalBelief) -> Prior:
        """This prior, given the posterior that it led to.

        Backlash and curvature are known in radians, so their scale follows the gains. Several
        entries come in two kinds, and the data's own verdict weighs those.
        """
        if not self.is_fresh:
            return self
        layout, mean, variances = belief.layout, self.mean.copy(), np.diag(self.covariance).copy()
        precision = np.maximum(1 / np.diag(belief.covariance) - 1 / variances, 1e-6 / variances)
        pull = (belief.mean - mean) / np.diag(belief.covariance)  # (data's mean - ours) precision

        def blend(entries: slice | Array, sigmas: Array, log_odds: float) -> float:
            kinds, known = sigmas**2, precision[entries, None]
            evidence = pull[entries, None] ** 2 / (known + 1 / kinds) - np.log1p(known * kinds)
            plenty = expit((evidence[:, 1] - evidence[:, 0]) / 2 + log_odds)
            variances[entries] = kinds[0] + plenty * kinds[1]
            return float(plenty.max(initial=0))

        gains, axes_known = self._gains_of(belief), belief.axis_sigma.max() < _AXES_KNOWN
        offset, forward = np.r_[layout.offset], layout.forward_offset
        variances[layout.curvature] = prior_variances(
            *self._data_alone(belief, layout.curvature), gains[:, None] * _CURVATURE_PER_RAD
        )
        # Turns about one axis alone cannot tell an offset from the focal length.
        seen = belief.axis_sigma.max() < _AXIS_SEEN
        blend(offset[:2], _SIDEWAYS_OFFSET_M, _UNPROVEN if seen else -np.inf)
        if axes_known:  # until then, these would stand in for the axes
            pinholes = layout.lenses[np.array(belief.lens_models) == PlumbBob.ros_model]
            odd = max(
                blend(layout.lenses[:, ASPECT], _LOG_ASPECT, _RARE),
                blend(pinholes[:, TANGENTIAL].ravel(), _TANGENTIAL, _RARE),
            )
            if odd > _UNLIKELY:
                variances[offset[:2]] = _SIDEWAYS_OFFSET_M[1] ** 2
            order = expit(pull[layout.order] + (mean[layout.order] - 0.5) * precision[layout.order])
        else:
            order = np.array(0.5)
        mean[layout.order], variances[layout.order] = order, order * (1 - order) + 1e-6
        # A lens ahead of the pivot passes for a longer focal length, unless it is beside it too.
        guessed = (belief.mean[offset[:2]] ** 2).sum() + FIXED**2
        if mean[forward] and not belief.metric:
            mean[forward] = _forward_offset(belief)
            guessed = max(guessed - (_ASKEW * mean[forward]) ** 2, 0)
            guessed += (_GUESS_SIGMA / belief.inverse_depth) ** 2
        variances[forward] = _TOLD_OFFSET_M**2 if belief.metric else guessed
        gap2 = _GAP_SHARE**2 * (belief.mean[offset] ** 2).sum() + FIXED**2
        variances[layout.gaps] = _TOLD_OFFSET_M**2 if belief.metric else gap2  # from one pivot
        mean[layout.half_backlash] = (
            _HALF_BACKLASH_RAD[0] / gains * (belief.axis_sigma < _AXIS_SEEN)
        )
        variances[layout.half_backlash] = (_HALF_BACKLASH_RAD[1] / gains) ** 2
        prior = self.with_entries(self.adaptable, mean[self.adaptable], variances[self.adaptable])
        prior, axes = replace(prior, adaptable=self.adaptable), layout.axes
        if self.adaptable[play := layout.half_backlash].all() and axes_known:
            estimates, errors = self._data_alone(belief, play)
            in_radians = _play_covariance(estimates * gains, errors * gains**2)
            prior.covariance[play, play] = in_radians / np.outer(gains, gains)
        if belief.described and belief.calibrated:
            chi2 = mahalanobis2((belief.mean - self.mean)[axes], self.covariance[axes, axes])
            excess = chi2 / len(self.mean[axes]) / _SOUND_CHI2
            return prior.doubting_the_urdf(layout, max(excess, 1.0) ** 0.5)
        return prior

    def _gains_of(self, belief: SphericalBelief) -> Array:
        return np.asarray(np.maximum(belief.motors.gains, _LEAST_TRAVEL_RAD / self.span))

    def _data_alone(self, belief: SphericalBelief, block: slice) -> tuple[Array, Array]:
        """What a posterior would say of some entries without this prior, and its variances."""
        before, after = (np.linalg.inv(each.covariance[block, block]) for each in (self, belief))
        precision = np.maximum(np.diag(after - before), 1e-6 * np.diag(before))
        pull = after @ belief.mean[block] - before @ self.mean[block]
        return pull / precision, 1 / precision

    def normal_equations(self, belief: SphericalBelief) -> tuple[Array, Array]:
        """The Hessian and the gradient of the negative log prior."""
        hessian, first = np.linalg.inv(self.covariance), belief.layout.axes.start
        gradient = hessian @ (belief.mean - self.mean)
        for servo in np.flatnonzero(self.gains):
            rows, expected = slice(first + 3 * servo, first + 3 * servo + 3), self.gains[servo]
            gain = np.linalg.norm(belief.mean[rows])
            if gain > expected / 5:  # any shorter, and its direction says little
                slope = belief.mean[rows] / gain / (expected * self.gain_sigmas[servo])
                hessian[rows, rows] += np.outer(slope, slope)
                gradient[rows] += slope * (gain / expected - 1) / self.gain_sigmas[servo]
        return hessian, gradient


def _forward_offset(belief: SphericalBelief) -> float:
    """Pictures show only how far things stray from the rest. The room must come out likely."""
    present = belief.mean[belief.layout.forward_offset]
    if not len(belief.depths):
        return float(present)
    usual = USUAL_FORWARD_OFFSET / belief.inverse_depth
    strayed = present * max(1 - far_inverse_depth(belief.depths), 0)
    return float(np.clip(usual, *strayed / (1 - _FAR_INVERSE_DEPTHS)))


def _play_covariance(estimates_rad: Array, variances: Array) -> Array:
    """No gear has less than no play. One that seems to is held, so that the false link shows."""
    pooled = pooled_covariance(estimates_rad, variances, _UNLIKE_PLAY_RAD)
    absurd_rad = np.minimum(estimates_rad + _HALF_BACKLASH_RAD[0], 0)
    return np.linalg.inv(np.linalg.inv(pooled) + np.diag((absurd_rad / variances) ** 2))
