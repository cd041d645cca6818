"""The Gaussian posterior over the lens and alpha, with the noise that was learned beside it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from learn_to_look.description.readings import AS_WRITTEN
from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.depths import (
    NO_DEPTHS,
    inverse_depth_elsewhere,
    inverse_depths,
)
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.gears import Gears
from learn_to_look.geometry.layout import Layout, layout_of
from learn_to_look.geometry.lens import CENTRE, FOCAL, LENSES, RADIAL, TANGENTIAL, Lens
from learn_to_look.geometry.motors import Kinematics, Motors, extend_trail
from learn_to_look.geometry.rotations import exp, hat, log, right_jacobian, rigid
from learn_to_look.settings import EDGES

_Belief = TypeVar("_Belief", bound="SphericalBelief")

_LONGEST_OFFSET = 0.4  # of the room's typical distance: the mosaic's sphere must hold the lens
USUAL_TEMPERING = 2.0  # see `SphericalBelief.tempering`
LEAST_TEMPERING = 1.4  # Cauchy's weights overstate the information of independent errors by this
_SPREAD_CAUTION = 1.5  # depths have heavy tails
_TINY = 1e-12  # makes a covariance with held parameters invertible
_SAME_THING = 4.0  # times as far: a unit of length that is only guessed is seldom further off
_UPRIGHT = 0.3  # the least share of the carrying axis along the picture's top that shows "up"


@dataclass(frozen=True, eq=False)
class SphericalBelief:
    """The posterior over a `Layout`'s parameters, with stated facts and the learned noise.

    A move ends off its expected pose by noise about each servo's axis and a wobble about all:
    `noise_variances` holds those, in square radians, and `noise_samples` what they rest on.

    Pixels, poses and `motors` are those of one camera, the first unless `of` has chosen another.
    """

    model: ClassVar[str] = "spherical"

    sizes: Array  # (cameras, 2): width and height
    mean: Array
    covariance: Array
    reference_posture: Array
    noise_variances: Array
    noise_samples: Array
    forward_posture: Array
    balance: Array  # see `Gears`
    travelled: Array  # at the last fixation
    upper_edge: str = ""
    servos: tuple[int, ...] = (0, 1)
    carried: tuple[tuple[bool, ...], ...] = ((True, True),)
    # A URDF's T_base_camera for each camera, with all joints at zero:
    nominal_poses: Array = field(default_factory=lambda: np.zeros((0, 4, 4)))
    reading: str = AS_WRITTEN  # of the URDF; see `Readings`
    rival_readings: tuple[str, ...] = ()  # those that explain the pictures nearly as well
    fits_urdf: bool = True  # by that reading: whether its joints and frames are as written
    metric: bool = False  # whether a URDF, the user or a depth camera has given metres
    lens_models: tuple[str, ...] = ("plumb_bob",)
    depths: Array = field(default_factory=NO_DEPTHS.copy)  # see `depths.inverse_depths`
    rooms_inverse_depth: float = 0.0  # the typical one of earlier rooms; 0 in the first
    misfit: float = 0.0  # what the fit leaves unexplained, in radians for each radian moved
    tempering: float = USUAL_TEMPERING  # how many matches count as one, since they share errors
    # Of the motors' errors at neighbouring postures, and at successive moves; 0 if within chance:
    error_correlations: Array = field(default_factory=lambda: np.zeros(2))
    # One sigma of all parameters together, that the covariance owes to the depths' prior:
    depth_uncertainty: Array = field(default_factory=lambda: np.zeros(1))
    is_depth_misaligned: bool = False  # a depth camera's, whose readings are then left aside
    calibrated: bool = False
    camera_index: int = 0

    def of(self, camera: int) -> SphericalBelief:
        """Returns the same posterior, with the pixels, poses and motors of another camera."""
        return self if camera == self.camera_index else self._by_camera[camera]

    @cached_property
    def _by_camera(self) -> list[SphericalBelief]:
        return [replace(self, camera_index=camera) for camera in range(self.camera_count)]

    @property
    def camera_count(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.sizes[self.camera_index].tolist()
        return width, height

    @property
    def layout(self) -> Layout:
        return layout_of(self.servos, self.carried)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def described(self) -> bool:
        """Whether a URDF gives the chain and the base frame."""
        return bool(self.nominal_poses.size)

    @cached_property
    def inverse_depth(self) -> float:
        """The room's typical inverse depth, per metre."""
        return float(np.exp(self.mean[self.layout.inverse_depth].item()))

    @property
    def depth_spread(self) -> float:
        """One sigma of the room's inverse depths, as a share of the typical one."""
        return float(np.linalg.norm(np.exp(self.mean[self.layout.depth_spreads]) * _SPREAD_CAUTION))

    @property
    def lens_entries(self) -> Array:
        """The indices of this camera's lens among the parameters."""
        return np.asarray(self.layout.lenses[self.camera_index])

    @cached_property
    def lens(self) -> Lens:
        """This camera's lens, with its offset from the pivot in units of the room's distance."""
        camera = self.camera_index
        R_mounts, _, positions = self.motors.mounts
        pivot = self.motors.chain.pivots[self.layout.carried[camera]][-1]
        offset = (positions[camera] - pivot) @ R_mounts[camera] * self.inverse_depth
        offset /= max(1.0, float(np.linalg.norm(offset)) / _LONGEST_OFFSET)
        return LENSES[self.lens_models[camera]](self.mean[self.lens_entries], self.size, offset)

    @cached_property
    def motors(self) -> Motors:
        layout = self.layout
        R_base_cameras = self.nominal_poses[:, :3, :3]
        gears = Gears(
            self.reference_posture,
            curvature=self.mean[layout.curvature],
            half_backlash=self.mean[layout.half_backlash],
            creep=self.mean[layout.creep],
            lean=self.mean[layout.lean],
            zero=self.mean[layout.zero],
            couplings=self.mean[layout.couplings],
            balance=self.balance,
            travelled=self.travelled,
        )
        mounts = R_base_cameras[0].T @ R_base_cameras if self.described else np.eye(3)[None]
        return Motors(layout, self.mean, gears, mounts, self.camera_index)

    @property
    def focal_px(self) -> float:
        return self.lens.focal_px

    @property
    def focal_sigma_share(self) -> float:
        """One sigma of the focal length, as a share of it."""
        focal = self.lens_entries[FOCAL]
        return float(np.sqrt(self.covariance[focal, focal]))

    @property
    def middle(self) -> Array:
        return self.lens.middle

    @property
    def camera(self) -> Camera:
        """This camera's intrinsics, as a CameraInfo holds them."""
        lens = self.lens
        matrix = np.diag([*self.lens.focals_px, 1])
        matrix[:2, 2] = lens.parameters[CENTRE]
        radial = lens.parameters[RADIAL]
        rest = [*lens.parameters[TANGENTIAL], 0] if lens.ros_model == "plumb_bob" else [0, 0]
        return Camera(matrix, np.r_[radial, rest], self.size, lens.ros_model)

    @cached_property
    def sigmas(self) -> Array:
        """The standard deviation of each parameter. It is 0 for one that is held."""
        return np.asarray(np.sqrt(np.diag(self.covariance)))

    @cached_property
    def motor_covariance(self) -> Array:
        """The covariance of alpha given the rest. Shifts of the picture are known this well."""
        return _conditional_covariance(
            self.covariance, np.r_[self.layout.alpha], np.arange(len(self.mean))
        )

    @cached_property
    def covariance_at_seen_depths(self) -> Array:
        """The covariance without the uncertainty that is due to the depths alone.

        It applies to a target whose depth was seen, which makes up for that uncertainty.
        """
        entry = np.r_[self.layout.inverse_depth]
        covariance = self.covariance - np.outer(self.depth_uncertainty, self.depth_uncertainty)
        among = np.delete(np.arange(len(self.mean)), self.layout.depths)
        covariance[entry, entry] -= _conditional_covariance(covariance, entry, among)[0]
        return np.asarray(covariance)

    @cached_property
    def axis_sigma(self) -> Array:
        """The standard deviation of each servo's axis, as a share of its gain."""
        entries = slice(0, 3 * len(self.servos))  # the axes lead alpha
        blocks = self.motor_covariance[entries, entries].reshape(-1, 3, len(self.servos), 3)
        variances = np.einsum("jiji->j", blocks) @ self.layout.drives.max(0)
        return np.asarray(np.sqrt(variances) / (self.motors.gains + 1e-30))

    # The motors' noise

    def noise_shapes(self, kinematics: Kinematics) -> Array:
        """Returns the covariances (..., servos + 1, 3, 3) that `noise_variances` scale."""
        axes = unit(transposed(kinematics.by_q))
        about_axes = axes[..., :, None] * axes[..., None, :]
        wobble = np.broadcast_to(np.eye(3), about_axes[..., :1, :, :].shape)
        return np.concatenate([about_axes, wobble], -3)

    def noise(self, kinematics: Kinematics) -> Array:
        """Returns the covariance of where a move ends, in the camera's frame."""
        scales = self.noise_scales(kinematics)
        shapes = self.noise_shapes(kinematics)
        return np.asarray(np.einsum("...c,...cij->...ij", scales, shapes))

    def noise_scales(self, kinematics: Kinematics, cautious: bool = True) -> Array:
        """Returns the `noise_variances`, plus what backlash adds to them after these moves.

        If `cautious`, a variance that rests on few samples is widened, as in Student's
        distribution.
        """
        variances = self.noise_variances
        if cautious:
            variances = variances * (1 + 2 / self.noise_samples)
        # A short run may or may not have crossed the backlash, which no Gaussian can express.
        backlash = self.motors.gears.half_backlash
        sigma = self.sigmas[self.layout.half_backlash]
        across = 2 * (backlash.clip(0) + 2 * sigma)
        is_side_unknown = kinematics.swept < across  # it began anywhere within its backlash
        may_be_within = is_side_unknown | (kinematics.run < across)
        loose = np.where(may_be_within, sigma**2, 0.0) + np.where(is_side_unknown, backlash**2, 0.0)
        loose += np.where(kinematics.tipping, self.motors.gears.lean**2, 0.0)
        loose *= (kinematics.by_q**2).sum(-2)
        return np.asarray(variances + np.concatenate([loose, np.zeros_like(loose[..., :1])], -1))

    def expect(self, trail: Array) -> Gaze:
        """Returns the gaze at the end of a trail, by the motor model alone."""
        kinematics = self.motors.after(trail)
        return Gaze(trail, log(kinematics.R_world_camera), self.noise(kinematics))

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        """Returns the gaze that is expected after a move from `gaze` to a posture."""
        return self.expect(extend_trail(gaze.trail, posture))

    # The base frame

    @cached_property
    def T_base_world(self) -> Array:
        """The pose of the world frame in the base frame.

        Without a URDF, the base frame is at the pivot, with z up an axis and x under the forward
        posture's gaze.
        """
        if self.described:
            nominal = self.nominal_poses[0]
        else:
            up = self._up
            forward = self._at_forward.R_world_camera @ self.lens.gaze
            left = unit(np.cross(up, forward + 1e-9 * self._top))
            R_base_world = np.array([np.cross(left, up), left, up])
            pivot = self.motors.chain.pivots[self.motors.carrier]
            nominal = rigid(R_base_world, -R_base_world @ pivot)
        turn, shift = self.mean[self.layout.placement].reshape(2, 3)
        return np.asarray(nominal @ rigid(exp(turn), shift))

    @property
    def R_base_world(self) -> Array:
        return self.T_base_world[:3, :3]

    @property
    def orientation_problem(self) -> str:
        """The reason why directions of the base frame cannot be located, or "" if they can."""
        if self.rival_readings or not self.fits_urdf:
            return "the pictures contradict the URDF: fix the mistake that the status names"
        # A carrying axis that lies across the picture may be a pan's, or a tilt's.
        stated = self.described or self.upper_edge
        if stated or abs(self._forward_axes[self.motors.carrier] @ self._top) > _UPRIGHT:
            return ""
        return (
            "the pictures do not show which way is up, as when the camera lies on its side: set"
            " upper_edge, or give the robot's URDF"
        )

    def optical_pose(self, gaze: Gaze) -> Array:
        """Returns T_base_optical at a gaze."""
        position = self.motors.after(gaze.trail).position
        return np.asarray(self.T_base_world @ rigid(exp(gaze.pose), position))

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        """Returns the unit vector along a pixel's ray, in the base frame."""
        return np.asarray(self.R_base_world @ exp(gaze.pose) @ self.lens.rays(np.asarray(pixel)))

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        """Returns the pixel that shows a direction of the base frame."""
        return self.lens.project(unit(direction) @ self.R_base_world @ exp(gaze.pose))

    @property
    def depth_scale(self) -> float:
        """What the depth camera reads for a metre."""
        return float(np.exp(self.mean[self.layout.depth_scale].item()))

    def read_inverse_depth(self, reading: float) -> float:
        """Returns the inverse depth that a depth camera's reading stands for, or 0 if unusable."""
        return 0.0 if self.is_depth_misaligned else self.depth_scale * reading

    def inverse_depth_at(
        self, gaze: Gaze, pixel: Array, stated: float = 0.0
    ) -> tuple[float, float]:
        """Returns the inverse depth of what a pixel shows, per metre, and its sigma.

        A `stated` one means little to a head that knows its lever arm only relative to the room's
        depth. Such a head uses the depth that it has seen there, unless the two are too far apart
        to be of the same object.
        """
        if stated and self.metric:
            return stated, 0.0
        mean, sigma = self._inverse_depth_seen(gaze, pixel)
        if not stated:
            return mean, sigma
        if not (gaze.registered and 1 / _SAME_THING < stated / mean < _SAME_THING):
            return stated, 0.0
        return mean, float(np.hypot(sigma, (stated - mean) / 2))

    def _inverse_depth_seen(self, gaze: Gaze, pixel: Array) -> tuple[float, float]:
        """Returns the inverse depth that the room's learned depths give a pixel, and its sigma."""
        if not gaze.registered:  # a picture that was not found in the room may be of another place
            return self.inverse_depth_elsewhere
        ray = exp(gaze.pose) @ self.lens.rays(np.asarray(pixel, float))
        origin = self.motors.after(gaze.trail).position * self.inverse_depth
        (mean,), (sigma,) = inverse_depths(self.depths, self.depth_spread, origin, ray[None])
        return mean * self.inverse_depth, sigma * self.inverse_depth

    @cached_property
    def inverse_depth_elsewhere(self) -> tuple[float, float]:
        """The inverse depth of anything in a place that has not been seen, and its sigma."""
        mean, sigma = inverse_depth_elsewhere(self.depth_spread)
        typical = self.rooms_inverse_depth or self.inverse_depth
        return mean * typical, sigma * typical

    def base_jacobian(self, kinematics: Kinematics) -> tuple[Array, Array]:
        """Returns the Jacobians of the camera's rotation and position on the base.

        They are with respect to all parameters, and expressed in the camera's frame.
        """
        layout = self.layout
        R_camera_world = transposed(kinematics.R_world_camera)
        turn, shift = np.zeros((2, *kinematics.position.shape, len(self.mean)))
        turn[..., layout.alpha] = kinematics.by_alpha
        shift[..., layout.alpha] = kinematics.shift_by_alpha
        shift[..., layout.offsets] = kinematics.shift_by_offsets
        placed = self.mean[layout.placement][:3]
        by_turn = right_jacobian(placed)
        turn[..., layout.placement][..., :3] = R_camera_world @ by_turn
        shift[..., layout.placement][..., :3] = -R_camera_world @ hat(kinematics.position) @ by_turn
        shift[..., layout.placement][..., 3:] = R_camera_world @ exp(-placed)
        if not self.described:  # the base frame then depends on the forward posture and the pivot
            forward = self._at_forward
            turn[..., layout.alpha] -= R_camera_world @ forward.R_world_camera @ forward.by_alpha
            shift[..., layout.offset] += R_camera_world
        return turn, shift

    @cached_property
    def _at_forward(self) -> Kinematics:
        return self.motors.after(extend_trail(None, self.forward_posture))

    @cached_property
    def _forward_axes(self) -> Array:
        """The joints' unit axes at the forward posture."""
        axes: Array = unit((self._at_forward.R_world_camera @ self._at_forward.by_q).T)
        axes[self.motors.carrier] = unit(self.motors.chain.axes[self.motors.carrier])
        return axes

    @cached_property
    def _top(self) -> Array:
        """The world direction of the picture's edge that is stated to be uppermost."""
        edge = EDGES[self.upper_edge or "top"]
        return np.asarray(self._at_forward.R_world_camera @ edge)

    @property
    def _up(self) -> Array:
        """The world direction that is taken as up without a URDF: a joint's axis, if one fits."""
        along = self._forward_axes @ self._top
        carrier = self.motors.carrier
        joint = carrier if abs(along[carrier]) > _UPRIGHT else int(np.abs(along).argmax())
        if abs(along[joint]) > _UPRIGHT:
            return np.asarray(self._forward_axes[joint] * np.sign(along[joint]))
        return unit(self._top - self._forward_axes[joint] * along[joint])  # only a tilt has moved

    def with_values(self: _Belief, entries: slice | Array, values: Array | float) -> _Belief:
        """Returns a copy in which some parameters have other means."""
        mean = self.mean.copy()
        mean[entries] = values
        return replace(self, mean=mean)

    def fields(self) -> dict[str, Any]:
        return {"model": self.model, **{f.name: getattr(self, f.name) for f in fields(self)}}

    @classmethod
    def from_fields(cls: type[_Belief], stored: Mapping[str, Any]) -> _Belief:
        """Returns the belief that `fields` was called on."""
        arrays = {f.name: np.array(stored[f.name]) for f in fields(cls)}
        values: dict[str, Any] = {
            name: array if array.ndim else array.item() for name, array in arrays.items()
        }
        for name in ("servos", "lens_models", "rival_readings"):
            values[name] = tuple(values[name].tolist())
        values["carried"] = tuple(map(tuple, values["carried"].tolist()))
        return cls(**values)


def _conditional_covariance(covariance: Array, entries: Array, among: Array) -> Array:
    """Returns the covariance of some `entries`, given the other parameters `among` a set.

    It inverts the correlation matrix, since the parameters' scales differ widely.
    """
    sigmas = np.sqrt(np.diag(covariance)[among])
    rows = np.searchsorted(among, entries)
    correlations = covariance[np.ix_(among, among)] / (np.outer(sigmas, sigmas) + _TINY**4)
    precision = np.linalg.inv(correlations + _TINY * np.eye(len(among)))[np.ix_(rows, rows)]
    return np.asarray(np.linalg.inv(precision) * np.outer(sigmas[rows], sigmas[rows]))
