"""What an arm has seen, for people: its landmarks in colour, and where its pictures were taken."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe
from learn_to_look.geometry.lens import rescale


def scene_of(belief: ArmBelief, keyframes: Sequence[ArmKeyframe]) -> Scene:
    """Returns the placed landmarks, each once, and the fitted keyframes, in the base frame."""
    places = [np.zeros((0, 3))]
    colours = [np.zeros((0, 3), np.uint8)]
    for keyframe in keyframes:
        is_placed = np.isfinite(keyframe.landmarks[:, 0])
        picture = keyframe.view.picture
        pixels = rescale(keyframe.features.pixels[is_placed], keyframe.view.scale)
        height, width = picture.shape[:2]
        columns, rows = pixels.round().astype(int).clip(0, (width - 1, height - 1)).T
        places.append(keyframe.landmarks[is_placed])
        colours.append(picture[rows, columns])
    in_world, firsts = np.unique(np.concatenate(places), axis=0, return_index=True)
    T_base_world = belief.T_base_world
    poses = [T_base_world @ keyframe.T_world_camera for keyframe in keyframes if keyframe.is_fitted]
    return Scene(
        landmarks=in_world @ T_base_world[:3, :3].T + T_base_world[:3, 3],
        colours=np.concatenate(colours)[firsts],
        T_base_cameras=np.reshape(poses, (-1, 4, 4)),
    )
