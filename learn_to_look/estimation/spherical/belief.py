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

Kind = TypeVar("Kind", bound="SphericalBelief")

_LONGEST_OFFSET = 0.4  # of the room's typical distance: the mosaic's sphere must hold the lens
USUAL_TEMPERING = 2.0
LEAST_TEMPERING = 1.4  # Cauchy's weights overstate the information of independent errors by this
_SPREAD_CAUTION = 1.5  # depths have heavy tails
_TINY = 1e-12  # makes a covariance with held parameters invertible
_SAME_THING = 4.0  # times as far: a unit of length that is only guessed is seldom further off
_UPRIGHT = 0.3  # the least share of the carrying axis along the picture's top that shows "up"


@dataclass(frozen=True, eq=False)
class SphericalBelief:
    """The parameters of a `Layout`, with what the user has told and what was learned beside them.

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
        """The room's typical one, per metre."""
        return float(np.exp(self.mean[self.layout.inverse_depth].item()))

    @property
    def depth_spread(self) -> float:
        """One sigma of the room's inverse depths, as a share of the typical one."""
        return float(np.linalg.norm(np.exp(self.mean[self.layout.depth_spreads]) * _SPREAD_CAUTION))

    @property
    def lens_entries(self) -> Array:
        """Where this camera's lens stands among the parameters."""
        return np.asarray(self.layout.lenses[self.camera_index])

    @cached_property
    def lens(self) -> Lens:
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
        focal = self.lens_entries[FOCAL]
        return float(np.sqrt(self.covariance[focal, focal]))

    @property
    def middle(self) -> Array:
        return self.lens.middle

    @property
    def camera(self) -> Camera:
        lens = self.lens
        matrix = np.diag([*self.lens.focals_px, 1])
        matrix[:2, 2] = lens.parameters[CENTRE]
        radial = lens.parameters[RADIAL]
        rest = [*lens.parameters[TANGENTIAL], 0] if lens.ros_model == "plumb_bob" else [0, 0]
        return Camera(matrix, np.r_[radial, rest], self.size, lens.ros_model)

    @cached_property
    def sigmas(self) -> Array:
        """Of each parameter. One that is held has 0."""
        return np.asarray(np.sqrt(np.diag(self.covariance)))

    @cached_property
    def motor_covariance(self) -> Array:
        """The covariance of alpha given the rest. Shifts of the picture are known this well."""
        return _given_the_rest(self.covariance, np.r_[self.layout.alpha], np.arange(len(self.mean)))

    @cached_property
    def covariance_at_seen_depths(self) -> Array:
        """Without the doubt that is the depths' alone. A depth that was seen makes up for it."""
        entry = np.r_[self.layout.inverse_depth]
        covariance = self.covariance - np.outer(self.depth_uncertainty, self.depth_uncertainty)
        among = np.delete(np.arange(len(self.mean)), self.layout.depths)
        covariance[entry, entry] -= _given_the_rest(covariance, entry, among)[0]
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
        """The covariances (..., servos + 1, 3, 3) that `noise_variances` scale."""
        axes = unit(transposed(kinematics.by_q))
        about_axes = axes[..., :, None] * axes[..., None, :]
        wobble = np.broadcast_to(np.eye(3), about_axes[..., :1, :, :].shape)
        return np.concatenate([about_axes, wobble], -3)

    def noise(self, kinematics: Kinematics) -> Array:
        """The covariance of where a move ends, in the camera's frame."""
        scales = self.noise_scales(kinematics)
        shapes = self.noise_shapes(kinematics)
        return np.asarray(np.einsum("...c,...cij->...ij", scales, shapes))

    def noise_scales(self, kinematics: Kinematics, cautious: bool = True) -> Array:
        """The `noise_variances`, with what the play adds to them after these moves.

        Caution widens a variance that rests on few samples, as Student's distribution does.
        """
        variances = self.noise_variances * (1 + cautious * 2 / self.noise_samples)
        # A short run may or may not have crossed the play, which no Gaussian over it can express.
        backlash = self.motors.gears.half_backlash
        sigma = self.sigmas[self.layout.half_backlash]
        across = 2 * (backlash.clip(0) + 2 * sigma)
        is_adrift = kinematics.swept < across  # it began at an unknown place in its play
        loose = (is_adrift | (kinematics.run < across)) * sigma**2 + is_adrift * backlash**2
        loose += kinematics.tipping * self.motors.gears.lean**2
        loose *= (kinematics.by_q**2).sum(-2)
        return np.asarray(variances + np.concatenate([loose, np.zeros_like(loose[..., :1])], -1))

    def expect(self, trail: Array) -> Gaze:
        kinematics = self.motors.after(trail)
        return Gaze(trail, log(kinematics.R_world_camera), self.noise(kinematics))

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        return self.expect(extend_trail(gaze.trail, posture))

    # The base frame

    @cached_property
    def T_base_world(self) -> Array:
        """Without a URDF: at the pivot, z up an axis, and x under the forward posture's gaze."""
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
    def disorientation(self) -> str:
        """Why it cannot tell where a direction of the base frame lies, if it cannot."""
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
        position = self.motors.after(gaze.trail).position
        return np.asarray(self.T_base_world @ rigid(exp(gaze.pose), position))

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        return np.asarray(self.R_base_world @ exp(gaze.pose) @ self.lens.rays(np.asarray(pixel)))

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        return self.lens.project(unit(direction) @ self.R_base_world @ exp(gaze.pose))

    @property
    def depth_scale(self) -> float:
        """What the depth camera reads for a metre."""
        return float(np.exp(self.mean[self.layout.depth_scale].item()))

    def read_inverse_depth(self, reading: float) -> float:
        return 0.0 if self.is_depth_misaligned else self.depth_scale * reading

    def inverse_depth_at(
        self, gaze: Gaze, pixel: Array, stated: float = 0.0
    ) -> tuple[float, float]:
        """Metres that are told mean little to a head that knows its lever only by the room's depth.

        It goes by what it has seen there, unless the two are too far apart to be one thing.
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
        """A picture that was not found in the room may be of another place."""
        if not gaze.registered:
            return self.inverse_depth_elsewhere
        ray = exp(gaze.pose) @ self.lens.rays(np.asarray(pixel, float))
        origin = self.motors.after(gaze.trail).position * self.inverse_depth
        (mean,), (sigma,) = inverse_depths(self.depths, self.depth_spread, origin, ray[None])
        return mean * self.inverse_depth, sigma * self.inverse_depth

    @cached_property
    def inverse_depth_elsewhere(self) -> tuple[float, float]:
        """Of anything in a place that has not been seen, and one sigma."""
        mean, sigma = inverse_depth_elsewhere(self.depth_spread)
        typical = self.rooms_inverse_depth or self.inverse_depth
        return mean * typical, sigma * typical

    def base_jacobian(self, kinematics: Kinematics) -> tuple[Array, Array]:
        """How the camera turns, and shifts, on the base for each parameter: in its own frame."""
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
        if not self.described:  # the base frame then hangs on the forward posture and the pivot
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
        """Towards the edge of the picture that is said to be uppermost."""
        edge = EDGES[self.upper_edge or "top"]
        return np.asarray(self._at_forward.R_world_camera @ edge)

    @property
    def _up(self) -> Array:
        along = self._forward_axes @ self._top
        carrier = self.motors.carrier
        joint = carrier if abs(along[carrier]) > _UPRIGHT else int(np.abs(along).argmax())
        if abs(along[joint]) > _UPRIGHT:
            return np.asarray(self._forward_axes[joint] * np.sign(along[joint]))
        return unit(self._top - self._forward_axes[joint] * along[joint])  # only a tilt has moved

    def with_values(self: Kind, entries: slice | Array, values: Array | float) -> Kind:
        mean = self.mean.copy()
        mean[entries] = values
        return replace(self, mean=mean)

    def fields(self) -> dict[str, Any]:
        return {"model": self.model, **{f.name: getattr(self, f.name) for f in fields(self)}}

    @classmethod
    def from_fields(cls: type[Kind], stored: Mapping[str, Any]) -> Kind:
        arrays = {f.name: np.array(stored[f.name]) for f in fields(cls)}
        values: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
        tuples = "servos", "lens_models", "rival_readings"
        values.update({name: tuple(values[name].tolist()) for name in tuples})
        values["carried"] = tuple(map(tuple, values["carried"].tolist()))
        return cls(**values)


def _given_the_rest(covariance: Array, entries: Array, among: Array) -> Array:
    sigmas = np.sqrt(np.diag(covariance)[among])
    rows = np.searchsorted(among, entries)
    correlations = covariance[np.ix_(among, among)] / (np.outer(sigmas, sigmas) + _TINY**4)
    precision = np.linalg.inv(correlations + _TINY * np.eye(len(among)))[np.ix_(rows, rows)]
    return np.asarray(np.linalg.inv(precision) * np.outer(sigmas[rows], sigmas[rows]))
