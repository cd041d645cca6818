"""What a stay's depth images say: whether they are aligned to its pictures, and the room in 3D."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.rotations import rigid

_LEAST_PATCHES = 100
_SAME_DEPTH = 0.015  # as a share: what rough poses and a rough lens leave between two readings
_MISALIGNED_SIGMAS = 2.0  # the typical gap between two readings of a patch; noise alone gives 0.7
_MOST_POINTS = 150_000  # 2.4 MB, which RViz draws without a stutter


def has_depth(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> bool:
    """Returns whether a depth camera has read any of their landmarks, and may be believed."""
    if belief.is_depth_misaligned:
        return False
    images = (keyframe.view.depth_m for keyframe in keyframes if keyframe.links)
    return any(depth_m is not None and depth_m.any() for depth_m in images)


def is_misaligned(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> bool | None:
    """Returns whether linked keyframes disagree on their patches' depths, or None if unknown.

    Depth that is not aligned shows other things than the picture does, and others from each pose.
    """
    gaps = [np.zeros(0)]
    for holder in keyframes:
        for link in holder.links:
            if holder.view.depth_m is not None and link.partner.view.depth_m is not None:
                gaps.append(_gaps_in_sigmas(belief, holder, link))
    pooled = np.concatenate(gaps)
    if len(pooled) < _LEAST_PATCHES:
        return None
    return bool(np.median(np.abs(pooled)) > _MISALIGNED_SIGMAS)


def room_in_3d(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> Scene | None:
    """Returns a bounded sample of the keyframes' pixels at their depths, if any has depth."""
    with_depth = [keyframe for keyframe in keyframes if keyframe.view.depth_m is not None]
    if not with_depth or belief.is_depth_misaligned:
        return None
    places = []
    colours = []
    poses = []
    for keyframe in with_depth:
        view = keyframe.view
        depth_m = view.depth_m
        assert depth_m is not None
        stride = int(np.ceil(np.sqrt(depth_m.size * len(with_depth) / _MOST_POINTS)))
        rows, columns = stride * np.argwhere(depth_m[::stride, ::stride]).T
        rays = keyframe.lens(belief).rays(rescale(np.c_[columns, rows], 1 / view.scale))
        seen = rays * (depth_m[rows, columns] / belief.depth_scale / rays[:, 2])[:, None]
        T_base_camera = belief.T_base_world @ rigid(keyframe.R_world_camera, keyframe.position)
        poses.append(T_base_camera)
        places.append(seen @ T_base_camera[:3, :3].T + T_base_camera[:3, 3])
        colours.append(view.picture[rows, columns])
    return Scene(np.concatenate(places), np.concatenate(colours), np.array(poses))


def _gaps_in_sigmas(belief: SphericalBelief, holder: Keyframe, link: Link) -> Array:
    """Returns the normalised differences of two keyframes' inverse depths for a link's patches."""
    own, own_variances = holder.view.patch_inverse_depths(link.matches.pixels_b)
    other, other_variances = link.partner.view.patch_inverse_depths(link.matches.pixels_a)
    R_partner_holder, shift = holder.seen_from(link.partner, belief.depth_scale)
    rays = holder.lens(belief).rays(link.matches.pixels_b)
    expected = own / (rays / rays[:, 2:] @ R_partner_holder[2] + own * shift[2])
    sigmas = np.sqrt(own_variances + other_variances + (_SAME_DEPTH * expected) ** 2)
    return np.asarray((other - expected) / sigmas)[(own > 0) & (other > 0)]
