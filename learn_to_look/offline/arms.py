"""Learning from an arm's pictures that are all at hand."""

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
    """`misreadings` have other poses of the flange for the pictures, by what they would mean."""
    unused = [
        (p.name, p.view.quality.value) for p in pictures if p.view.quality is not Quality.GOOD
    ]
    good = [index for index, each in enumerate(pictures) if each.view.quality is Quality.GOOD]
    if not good:
        return Run(learner, History(0), tuple(unused), objection="no picture shows any detail")
    chosen = [good[index] for index in _spread(learner, [pictures[index] for index in good])]
    stay = learner.learn_all(
        [(p.view, p.trail, p.base_pose) for p in (pictures[i] for i in chosen)]
    )
    objection = stay.objection
    if objection and misreadings:
        others = {name: poses[chosen] for name, poses in misreadings.items()}
        objection = stay.misreading(others) or objection
    for index, keyframe in zip(chosen, stay.keyframes, strict=True):
        if not (objection or keyframe.is_fitted):
            unused.append((pictures[index].name, Quality.UNPLACED.value))
    notes = []
    if len(chosen) < len(good):
        notes.append(f"Of {len(good)} pictures, it learned from the {len(chosen)} furthest apart.")
    return Run(learner, History(0), tuple(unused), notes=tuple(notes), objection=objection)


def _spread(learner: Learner, pictures: Sequence[Picture]) -> list[int]:
    """Returns as many as a stay holds, by farthest-point sampling, in their order."""
    poses = np.array(
        [
            learner.camera_poses(each.trail[-1])[0] if each.base_pose is None else each.base_pose
            for each in pictures
        ]
    )
    chosen = [0]
    gaps = apart_rad(poses[0], poses)
    while len(chosen) < min(len(pictures), MOST_KEYFRAMES):
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, apart_rad(poses[chosen[-1]], poses))
    return sorted(chosen)
