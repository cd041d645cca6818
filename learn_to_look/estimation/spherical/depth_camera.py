"""What a stay's depth images say: how they compare with its landmarks, and the room in 3D."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.geometry.arrays import Array, scattered
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.rotations import rigid

_SHARP_SIGMA = 0.05  # of a landmark's inverse depth, over the typical one
_MOST_LANDMARKS, _LEAST_READINGS, _LEAST_KEYFRAMES = 600, 15, 4
_LEAST_SIGMA = 0.002  # parallax is no better than this
_MAD_TO_SIGMA = 1.48
_MOST_POINTS = 150_000  # 2.4 MB, which RViz draws without a stutter


def depth_ratio(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> Array:
    """Returns `SphericalBelief.depth_ratio`."""
    with_depth = [each for each in keyframes if each.view.depth_m is not None]
    if len(with_depth) < _LEAST_KEYFRAMES:
        return np.zeros(3)
    sharp = belief.depths[belief.depths[:, 3] < _SHARP_SIGMA, :3]
    landmarks = sharp[scattered(len(sharp))[:_MOST_LANDMARKS]]
    ratios = [_log_ratios(belief, each, landmarks) for each in with_depth]
    ratios = [each for each in ratios if len(each) >= _LEAST_READINGS]
    if len(ratios) < _LEAST_KEYFRAMES:
        return np.zeros(3)
    middle, medians = np.median(np.concatenate(ratios)), list(map(np.median, ratios))
    sigma = np.hypot(np.std(medians, ddof=1) / np.sqrt(len(medians)), _LEAST_SIGMA)
    scatter = _MAD_TO_SIGMA * np.median(np.abs(np.concatenate(ratios) - middle))
    return np.array([middle, sigma, scatter])


def room_in_3d(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> Scene | None:
    """Returns a bounded sample of the keyframes' pixels at their depths, if any has depth."""
    with_depth = [each for each in keyframes if each.view.depth_m is not None]
    if not with_depth or belief.is_depth_misaligned:
        return None
    places, colours, poses = [], [], []
    for each in with_depth:
        view, depth_m = each.view, each.view.depth_m
        assert depth_m is not None
        stride = int(np.ceil(np.sqrt(depth_m.size * len(with_depth) / _MOST_POINTS)))
        rows, columns = stride * np.argwhere(depth_m[::stride, ::stride]).T
        rays = each.lens(belief).rays(rescale(np.c_[columns, rows], 1 / view.scale))
        scale = belief.depth_scale[0] if belief.metric else 1
        seen = rays * (depth_m[rows, columns] / scale / rays[:, 2])[:, None]
        poses.append(belief.T_base_world @ rigid(each.R_world_camera, each.position))
        places.append(seen @ poses[-1][:3, :3].T + poses[-1][:3, 3])
        colours.append(view.picture[rows, columns])
    return Scene(np.concatenate(places), np.concatenate(colours), np.array(poses))


def _log_ratios(belief: SphericalBelief, keyframe: Keyframe, landmarks: Array) -> Array:
    """Of each reading over its landmark's depth, which is in units of the room's typical one."""
    view, lens = keyframe.view, keyframe.lens(belief)
    assert view.depth_m is not None
    seen = (landmarks - keyframe.position * belief.inverse_depth) @ keyframe.R_world_camera
    pixels = lens.project(seen)
    inside = lens.contains(pixels, 2 / view.scale)
    columns, rows = np.rint(rescale(pixels[inside], view.scale)).astype(int).T
    ratios = view.depth_m[rows, columns] / seen[inside, 2]
    return np.asarray(np.log(ratios[ratios > 0]))
