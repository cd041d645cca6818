"""Where to fit a proposal from, if the residuals' slope does not lead there. None is "not now"."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.landmarks import LandmarkFactor
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import LENSES, RADIAL, TANGENTIAL
from learn_to_look.geometry.rotations import log

_SUSPECT_MISFIT = 0.001  # a fifth of a pixel of VGA over a usual move; sound fits leave far less
_SUSPECT_RAD = np.radians(0.4)  # a keyframe's motor error; a hobby servo's is seldom more
_WIDE_RAD = np.radians(80)  # narrower lenses fit either model
_DEEP_M = 5.0
_CROSSINGS = 2  # keyframes linked across a balance: one false link would look the same
_STANDS_OUT = 4.0  # times the typical link's disagreement with the motors
_ANNEALING = 8  # rounds of a robust fit, each less forgiving
_FALSE_LINK_NATS = 10.0  # such links are rare, and might have been off by any amount


def with_parallax(fit: Fit) -> Start:
    """With the offset that there is, or else in a deep room, where one does little."""
    head = fit.head
    if head.mean[head.layout.offset].any():
        return Start(fit.values)
    return Start(
        replace(fit.values, head=head.with_values(head.layout.inverse_depth, -np.log(_DEEP_M)))
    )


def if_erratic(fit: Fit) -> Start | None:
    return Start(fit.values) if _is_erratic(fit) else None


def if_suspect(fit: Fit) -> Start | None:
    return Start(fit.values) if _is_erratic(fit) or fit.misfit > _SUSPECT_MISFIT else None


def lens_in_front(fit: Fit) -> Start | None:
    """A lens behind the pivot, with near and far swapped, shows nearly the same parallax."""
    head, forward = fit.head, fit.head.layout.forward_offset
    *beside, ahead = head.mean[head.layout.offset]
    if not head.sigmas[forward] or ahead > 2 * head.sigmas[forward]:
        return None
    return Start(replace(fit.values, head=head.with_values(np.r_[forward], np.hypot(*beside) / 2)))


def other_lens(fit: Fit, camera: int) -> Start | None:
    """A fisheye for a pinhole, or the other way round. Only a first stay's prior suits both."""
    head, lens = fit.head, fit.head.layout.lenses[camera]
    if fit.explanation.prior.learned or head.of(camera).lens.view_rad.max() < _WIDE_RAD:
        return None
    models = list(head.lens_models)
    (models[camera],) = LENSES.keys() - {models[camera]}
    head = head.with_values(np.r_[lens[RADIAL], lens[TANGENTIAL]], 0)
    return Start(replace(fit.values, head=replace(head, lens_models=tuple(models))))


def balance(fit: Fit, servo: int) -> Start | None:
    """The head tips over where a step explains most of the errors that no other term can."""
    values, head = fit.values, fit.head
    if not _is_erratic(fit):
        return None
    places = head.motors.gears.mixed(np.array([k.trail[-1] for k in values.keyframes]))[:, servo]
    edges, (a, b) = np.unique(places), _link_ends(values)
    above = places > edges[:-1, None]
    if not len(above):
        return None
    kinematics, is_free = values.kinematics, head.sigmas[head.layout.alpha] > 0
    others = np.concatenate(
        [kinematics.by_alpha[..., is_free], transposed(kinematics.R_world_camera)], -1
    )
    explained = np.linalg.qr(others.reshape(3 * len(places), -1))[0]
    steps = (above[..., None] * kinematics.by_q[..., servo]).reshape(len(above), -1)
    steps -= steps @ explained @ explained.T
    gains = (steps @ values.motor_errors.ravel()) ** 2 / ((steps**2).sum(1) + 1e-30)
    best = int(gains.argmax())
    if len(np.unique(b[above[best, a] != above[best, b]])) < _CROSSINGS:
        return None
    bounds = head.balance.copy()
    bounds[:, servo] = edges[best : best + 2]
    return Start(replace(values, head=replace(head, balance=bounds)))


def remounted(fit: Fit, camera: int) -> Start | None:
    """With the turn of the mount that best lays the links' turns on those of the motors."""
    values, head = fit.values, fit.head
    cameras, (a, b) = np.array([k.view.camera for k in values.keyframes]), _link_ends(values)
    own = (cameras[a] == camera) & (cameras[b] == camera)
    if own.sum() < 2 or not _is_erratic(fit):
        return None
    expected, seen = (
        log(transposed(poses[a[own]]) @ poses[b[own]])
        for poses in (values.kinematics.R_world_camera, values.R_world_cameras)
    )
    left, _, right = np.linalg.svd(expected.T @ seen)
    R_old_new = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    entries = np.r_[head.layout.mount_turns].reshape(-1, 3)[camera]
    turn = Rotation.from_rotvec(head.mean[entries]) * Rotation.from_matrix(R_old_new)
    return Start(_seated(values, head.with_values(entries, turn.as_rotvec())))


def without_false_links(fit: Fit) -> Start | None:
    """Believes the motors, and drops the links that disagree with them most.

    A link made on something that moved, or on a pattern that repeats, is sound in itself and
    carries off every keyframe behind it. Only the motors can show that.
    """
    values = fit.values
    if fit.explanation.moves_base or not _is_erratic(fit):
        return None
    jumps = _jumps(values)
    false = jumps > max(_SUSPECT_RAD, _STANDS_OUT * np.median(jumps))
    if not false.any():
        return None
    keyframes, verdicts = fit.keyframes.copy(), iter(false)
    for each in keyframes:
        each.links = [link for link in each.links if not next(verdicts)]
    fewer = replace(values, keyframes=keyframes)
    with_all, without = (
        LandmarkFactor(each, fit.expansions).linearise(each).cost for each in (values, fewer)
    )
    head = replace(values.head, noise_variances=fit.explanation.prior.noise.variances)
    return Start(replace(fewer, head=head), without - with_all - _FALSE_LINK_NATS * false.sum())


def _jumps(values: Values) -> Array:
    """How far each link is from the motors, once the axes suit most links and ignore the rest."""
    kinematics, (a, b), layout = values.kinematics, _link_ends(values), values.head.layout
    by_axes = kinematics.by_alpha[..., : layout.axes.stop - layout.axes.start]
    in_world = kinematics.R_world_camera @ np.dstack([by_axes, values.motor_errors])
    design, jumps = np.split(in_world[b] - in_world[a], [-1], -1)
    left = np.linalg.norm(jumps[..., 0], axis=1)
    for scale_rad in np.geomspace(left.max() + _SUSPECT_RAD, _SUSPECT_RAD / 4, _ANNEALING):
        weights = 1 / (1 + (left / scale_rad) ** 2)[:, None, None]
        rows = (weights * design).reshape(jumps.size, -1)
        change = np.linalg.lstsq(rows, (weights * jumps).ravel(), rcond=1e-4)[0]
        left = np.linalg.norm(jumps[..., 0] - design @ change, axis=1)
    return np.asarray(left)


def _is_erratic(fit: Fit) -> bool:
    return bool(np.linalg.norm(fit.solution.values.motor_errors, axis=1).max() > _SUSPECT_RAD)


def _seated(values: Values, head: SphericalBelief) -> Values:
    """Another head, with the keyframes where its motors put them."""
    poses = kinematics_of(head, values.keyframes).R_world_camera
    return replace(values, head=head, R_world_cameras=poses)


def _link_ends(values: Values) -> tuple[Array, Array]:
    """The partner and the holder of each link."""
    number = {keyframe: index for index, keyframe in enumerate(values.keyframes)}
    ends = [
        (number[link.partner], number[each]) for each in values.keyframes for link in each.links
    ]
    partners, holders = np.reshape(ends, (-1, 2)).astype(int).T
    return partners, holders
