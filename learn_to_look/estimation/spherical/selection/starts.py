"""Where to fit a proposal from, if the residuals' gradient does not lead there.

Each function returns None while its proposal is not worth a try.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of, link_ends
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import Array, transposed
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
    """Returns a start in a room where a usual bracket's offset gives the parallax seen so far.

    The inverse depth is parallax / AHEAD_M, or that of a deep room if there is hardly any parallax.
    """
    head = fit.head
    layout = head.layout
    parallax = float(np.linalg.norm(head.mean[layout.offset])) * head.inverse_depth
    if parallax < AHEAD_M / _DEEP_M:
        head = head.with_values(layout.room, fit.explanation.prior.stated.mean[layout.room])
    head = head.with_values(layout.inverse_depth, np.log(max(parallax / AHEAD_M, 1 / _DEEP_M)))
    return Start(replace(fit.values, head=head))


def if_erratic(fit: Fit) -> Start | None:
    """Returns the fit's own values, if the motors miss some keyframe by much."""
    return Start(fit.values) if _is_erratic(fit) else None


def if_suspect(fit: Fit) -> Start | None:
    """Returns the fit's own values, if the motors or the links fit badly."""
    return Start(fit.values) if _is_erratic(fit) or fit.misfit > _SUSPECT_MISFIT else None


def base_settled(fit: Fit) -> Start | None:
    """Returns a start in which the base moved during the first keyframes, and then stood still.

    The motor errors about the upright axis (n,) are split at their likeliest change point: the k
    that minimises k log(variance before) + (n - k) log(variance after).
    """
    values = fit.values
    count = len(fit.keyframes)
    if fit.explanation.moves_base or values.unsettled or count <= _SETTLED_KEYFRAMES:
        return None
    errors = np.einsum("kij,kj->ki", values.kinematics.R_world_camera, values.motor_errors)
    turns = errors @ fit.head.R_base_world[2]
    splits = np.arange(1, count - _SETTLED_KEYFRAMES + 1)
    least_variance = fit.explanation.prior.noise.variances.min()
    before = np.array([np.mean((turns[:k] - turns[k:].mean()) ** 2) for k in splits])
    before += least_variance
    after = np.array([turns[k:].var() for k in splits]) + least_variance
    best = int(np.argmin(splits * np.log(before) + (count - splits) * np.log(after)))
    if before[best] < max(after[best], (_SUSPECT_RAD / 2) ** 2):
        return None
    return Start(replace(fit.with_expected_noise, unsettled=int(splits[best])))


def lens_in_front(fit: Fit) -> Start | None:
    """Returns a start with the lens ahead of the pivot, unless it is clearly there already.

    A lens behind the pivot, with near and far swapped, shows nearly the same parallax.
    """
    head = fit.head
    forward = head.layout.forward_offset
    right, down, ahead = head.mean[head.layout.offset]
    if not head.sigmas[forward] or ahead > 2 * head.sigmas[forward]:
        return None
    head = head.with_values(np.r_[forward], np.hypot(right, down) / 2)
    return Start(replace(fit.values, head=head))


def other_lens(fit: Fit, camera: int) -> Start | None:
    """Returns a start with a fisheye for a wide pinhole, or the other way round.

    Only a first stay's prior suits both.
    """
    head = fit.head
    lens = head.layout.lenses[camera]
    if fit.explanation.prior.learned or head.of(camera).lens.view_rad.max() < _WIDE_RAD:
        return None
    models = list(head.lens_models)
    (models[camera],) = LENSES.keys() - {models[camera]}
    head = head.with_values(np.r_[lens[RADIAL], lens[TANGENTIAL]], 0)
    return Start(replace(fit.values, head=replace(head, lens_models=tuple(models))))


def balance(fit: Fit, servo: int) -> Start | None:
    """Returns a start in which the head tips over where a step best explains the motor errors."""
    if not _is_erratic(fit):
        return None
    values = fit.values
    head = fit.head
    postures = np.array([keyframe.trail[-1] for keyframe in values.keyframes])
    places = head.motors.gears.mixed(postures)[:, servo]
    edges = np.unique(places)
    if len(edges) < 2:
        return None
    above = places > edges[:-1, None]
    best = int(_explained_by_steps(values, servo, above).argmax())
    a, b = link_ends(values.keyframes)
    is_crossing = above[best, a] != above[best, b]
    if len(np.unique(b[is_crossing])) < _CROSSINGS:
        return None
    bounds = head.balance.copy()
    bounds[:, servo] = edges[best : best + 2]
    return Start(replace(values, head=replace(head, balance=bounds)))


def _explained_by_steps(values: Values, servo: int, above: Array) -> Array:
    """Returns how much (steps,) of the squared motor errors each step in a servo's q explains.

    `above` (steps, k) says which keyframes lie beyond each step. It is (u . e)^2 / |u|^2, for the
    errors e (3 k,) and the part u of the step's effect that no free parameter and no turn of the
    world can have.
    """
    kinematics = values.kinematics
    is_free = values.head.sigmas[values.head.layout.alpha] > 0
    others = np.concatenate(
        [kinematics.by_alpha[..., is_free], transposed(kinematics.R_world_camera)], -1
    )
    basis, _ = np.linalg.qr(others.reshape(3 * len(values.keyframes), -1))
    steps = np.where(above[..., None], kinematics.by_q[..., servo], 0).reshape(len(above), -1)
    steps -= steps @ basis @ basis.T
    return np.asarray((steps @ values.motor_errors.ravel()) ** 2 / ((steps**2).sum(1) + 1e-30))


def wide_backlash(fit: Fit, servo: int) -> Start | None:
    """Returns a start with a hobby servo's backlash, if many moves were shorter than that.

    A move that is shorter than the backlash turns nothing, and so suggests one of its own length.
    """
    head = fit.head
    gain = head.motors.gains[servo]
    entry = np.r_[head.layout.half_backlash][servo, None]
    short_runs = (fit.values.kinematics.run[:, servo] * gain < 2 * WIDE_BACKLASH_RAD).sum()
    if short_runs < _SHORT_RUNS or head.mean[entry] * gain > WIDE_BACKLASH_RAD / 2 or not gain:
        return None
    values = fit.with_expected_noise
    return Start(replace(values, head=values.head.with_values(entry, WIDE_BACKLASH_RAD / gain)))


def remounted(fit: Fit, camera: int) -> Start | None:
    """Returns a start with the turn of the mount that best aligns the links with the motors.

    R_old_new minimises sum(|expected - R seen|^2) over the links' rotation vectors (links, 3),
    by Kabsch's method.
    """
    values = fit.values
    head = fit.head
    cameras = np.array([keyframe.view.camera for keyframe in values.keyframes])
    a, b = link_ends(values.keyframes)
    own = (cameras[a] == camera) & (cameras[b] == camera)
    if own.sum() < 2 or not _is_erratic(fit):
        return None
    expected = turns_between(values.kinematics.R_world_camera, a[own], b[own])
    seen = turns_between(values.R_world_cameras, a[own], b[own])
    left, _, right = np.linalg.svd(expected.T @ seen)
    R_old_new = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    entries = np.r_[head.layout.mount_turns].reshape(-1, 3)[camera]
    turn = Rotation.from_rotvec(head.mean[entries]) * Rotation.from_matrix(R_old_new)
    return Start(aligned_to_motors(values, head.with_values(entries, turn.as_rotvec())))


def turns_between(poses: Array, a: Array, b: Array) -> Array:
    """Returns Log(R_a' R_b) (links, 3), for rotations (k, 3, 3) and the indices of links' ends."""
    return log(transposed(poses[a]) @ poses[b])


def _is_erratic(fit: Fit) -> bool:
    return bool(np.linalg.norm(fit.solution.values.motor_errors, axis=1).max() > _SUSPECT_RAD)


def aligned_to_motors(values: Values, head: SphericalBelief) -> Values:
    """Returns the values with another head, and the keyframes where its motors put them.

    Keyframes that links join are turned as one, by the mean of their R_motors R_keyframe'.
    """
    poses = values.R_world_cameras.copy()
    count = len(values.keyframes)
    corrections = kinematics_of(head, values.keyframes).R_world_camera @ transposed(poses)
    adjacency = np.zeros((count, count))
    adjacency[link_ends(values.keyframes)] = 1
    _, groups = connected_components(adjacency, directed=False)
    for group in np.unique(groups):
        members = groups == group
        correction = Rotation.from_matrix(corrections[members]).mean().as_matrix()
        poses[members] = correction @ poses[members]
    return replace(values, head=head, R_world_cameras=poses)
