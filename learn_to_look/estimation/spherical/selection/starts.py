"""Where to fit a proposal from, if the residuals' slope does not lead there. None is "not now"."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of, link_ends
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import transposed
from learn_to_look.geometry.lens import LENSES, RADIAL, TANGENTIAL
from learn_to_look.geometry.rotations import log

_SUSPECT_MISFIT = 0.001  # a fifth of a pixel of VGA over a usual move; sound fits leave far less
_SUSPECT_RAD = np.radians(0.4)  # a keyframe's motor error; a hobby servo's is seldom more
_WIDE_RAD = np.radians(80)  # narrower lenses fit either model
WIDE_BACKLASH_RAD = np.radians(0.6)  # half the backlash of a hobby servo
_SHORT_RUNS = 4  # keyframes; the first steps of any calibration make up to three
AHEAD_M = 0.03  # a usual bracket's. Pictures give no metres, so the room's depth makes up the rest
_DEEP_M = 5.0
_CROSSINGS = 2  # keyframes linked across a balance: one false link would look the same
_SETTLED_KEYFRAMES = 5  # fewer cannot show that the base stands


def with_parallax(fit: Fit) -> Start:
    """In a room where a bracket's offset gives the parallax seen so far, or in a deep one."""
    head = fit.head
    layout = fit.head.layout
    parallax = float(np.linalg.norm(head.mean[layout.offset])) * head.inverse_depth
    if parallax < AHEAD_M / _DEEP_M:
        head = head.with_values(layout.room, fit.explanation.prior.stated.mean[layout.room])
    head = head.with_values(layout.inverse_depth, np.log(max(parallax / AHEAD_M, 1 / _DEEP_M)))
    return Start(replace(fit.values, head=head))


def if_erratic(fit: Fit) -> Start | None:
    return Start(fit.values) if _is_erratic(fit) else None


def if_suspect(fit: Fit) -> Start | None:
    return Start(fit.values) if _is_erratic(fit) or fit.misfit > _SUSPECT_MISFIT else None


def base_settled(fit: Fit) -> Start | None:
    """The first keyframes stray about the upright axis, and those after some point do not."""
    values = fit.values
    count = len(fit.keyframes)
    if fit.explanation.moves_base or values.unsettled or count <= _SETTLED_KEYFRAMES:
        return None
    errors = np.einsum("kij,kj->ki", values.kinematics.R_world_camera, values.motor_errors)
    turns = errors @ fit.head.R_base_world[2]
    splits = np.arange(1, count - _SETTLED_KEYFRAMES + 1)
    before = np.array([np.mean((turns[:k] - turns[k:].mean()) ** 2) for k in splits])
    after = np.array([turns[k:].var() for k in splits])
    before, after = (each + fit.explanation.prior.noise.variances.min() for each in (before, after))
    best = int(np.argmin(splits * np.log(before) + (count - splits) * np.log(after)))
    if before[best] < max(after[best], (_SUSPECT_RAD / 2) ** 2):
        return None
    return Start(replace(fit.quieted, unsettled=int(splits[best])))


def lens_in_front(fit: Fit) -> Start | None:
    """A lens behind the pivot, with near and far swapped, shows nearly the same parallax."""
    head = fit.head
    forward = fit.head.layout.forward_offset
    *beside, ahead = head.mean[head.layout.offset]
    if not head.sigmas[forward] or ahead > 2 * head.sigmas[forward]:
        return None
    return Start(replace(fit.values, head=head.with_values(np.r_[forward], np.hypot(*beside) / 2)))


def other_lens(fit: Fit, camera: int) -> Start | None:
    """A fisheye for a pinhole, or the other way round. Only a first stay's prior suits both."""
    head = fit.head
    lens = fit.head.layout.lenses[camera]
    if fit.explanation.prior.learned or head.of(camera).lens.view_rad.max() < _WIDE_RAD:
        return None
    models = list(head.lens_models)
    (models[camera],) = LENSES.keys() - {models[camera]}
    head = head.with_values(np.r_[lens[RADIAL], lens[TANGENTIAL]], 0)
    return Start(replace(fit.values, head=replace(head, lens_models=tuple(models))))


def balance(fit: Fit, servo: int) -> Start | None:
    """The head tips over where a step explains most of the errors that no other term can."""
    values = fit.values
    head = fit.head
    if not _is_erratic(fit):
        return None
    places = head.motors.gears.mixed(np.array([k.trail[-1] for k in values.keyframes]))[:, servo]
    edges = np.unique(places)
    a, b = link_ends(values.keyframes)
    above = places > edges[:-1, None]
    if not len(above):
        return None
    kinematics = values.kinematics
    is_free = head.sigmas[head.layout.alpha] > 0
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


def wide_backlash(fit: Fit, servo: int) -> Start | None:
    """Moves that are shorter than the play stand still, and so seem to show one of their length."""
    head = fit.head
    gain = fit.head.motors.gains[servo]
    entry = np.r_[head.layout.half_backlash][servo, None]
    short_runs = (fit.values.kinematics.run[:, servo] * gain < 2 * WIDE_BACKLASH_RAD).sum()
    if short_runs < _SHORT_RUNS or head.mean[entry] * gain > WIDE_BACKLASH_RAD / 2 or not gain:
        return None
    return Start(
        replace(fit.quieted, head=fit.quieted.head.with_values(entry, WIDE_BACKLASH_RAD / gain))
    )


def remounted(fit: Fit, camera: int) -> Start | None:
    """With the turn of the mount that best lays the links' turns on those of the motors."""
    values = fit.values
    head = fit.head
    cameras = np.array([k.view.camera for k in values.keyframes])
    a, b = link_ends(values.keyframes)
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
    return Start(seated(values, head.with_values(entries, turn.as_rotvec())))


def _is_erratic(fit: Fit) -> bool:
    return bool(np.linalg.norm(fit.solution.values.motor_errors, axis=1).max() > _SUSPECT_RAD)


def seated(values: Values, head: SphericalBelief) -> Values:
    """Another head. Keyframes that links join are turned as one, to where its motors put them."""
    poses = values.R_world_cameras.copy()
    count = len(values.keyframes)
    gaps = kinematics_of(head, values.keyframes).R_world_camera @ transposed(poses)
    joined = np.zeros((count, count))
    joined[link_ends(values.keyframes)] = 1
    groups = connected_components(joined, directed=False)[1]
    for group in np.unique(groups):
        its = groups == group
        poses[its] = Rotation.from_matrix(gaps[its]).mean().as_matrix() @ poses[its]
    return replace(values, head=head, R_world_cameras=poses)
