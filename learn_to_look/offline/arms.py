"""Calibrates an arm's camera from a batch of pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.arm.model import MOST_KEYFRAMES
from learn_to_look.estimation.spherical.arm.pairs import apart_rad
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.growth import Picture
from learn_to_look.offline.history import History, Run


def learn_arm(
    pictures: Sequence[Picture], learner: Learner, misreadings: Mapping[str, Array] | None = None
) -> Run:
    """Fits the learner to the usable pictures that lie furthest apart.

    `misreadings` holds the flange's poses for all pictures under each usual mistake, by the
    sentence that names the mistake. If the fit fails, they are tried as explanations.
    """
    good = []
    unused = []
    for index, picture in enumerate(pictures):
        if picture.view.quality is Quality.GOOD:
            good.append(index)
        else:
            unused.append((picture.name, picture.view.quality.value))
    if not good:
        return Run(learner, History(0), tuple(unused), objection="no picture shows any detail")

    furthest = _furthest_apart(learner, [pictures[index] for index in good])
    chosen = [good[index] for index in furthest]
    keyframe_pictures = [pictures[index] for index in chosen]
    stay = learner.learn_all(
        [(picture.view, picture.trail, picture.base_pose) for picture in keyframe_pictures]
    )
    objection = stay.objection
    if objection and misreadings:
        others = {name: poses[chosen] for name, poses in misreadings.items()}
        objection = stay.misreading(others) or objection
    for picture, keyframe in zip(keyframe_pictures, stay.keyframes, strict=True):
        if not objection and not keyframe.is_fitted:
            unused.append((picture.name, Quality.UNPLACED.value))
    notes = []
    if len(chosen) < len(good):
        notes.append(f"Of {len(good)} pictures, it learned from the {len(chosen)} furthest apart.")
    return Run(learner, History(0), tuple(unused), notes=tuple(notes), objection=objection)


def _furthest_apart(learner: Learner, pictures: Sequence[Picture]) -> list[int]:
    """Returns the sorted indices of as many as a stay holds, by farthest-point sampling."""
    poses = np.array([_pose_of(learner, picture) for picture in pictures])
    chosen = [0]
    gaps_rad = apart_rad(poses[0], poses)
    while len(chosen) < min(len(pictures), MOST_KEYFRAMES):
        gaps_rad[chosen] = -1
        chosen.append(int(gaps_rad.argmax()))
        gaps_rad = np.minimum(gaps_rad, apart_rad(poses[chosen[-1]], poses))
    return sorted(chosen)


def _pose_of(learner: Learner, picture: Picture) -> Array:
    """Returns the flange's pose if the picture has one, or else the camera's by the joints."""
    if picture.base_pose is not None:
        return picture.base_pose
    return np.asarray(learner.camera_poses(picture.trail[-1])[0])
