"""The bounded set of keyframes: which are kept, and which are linked to which."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.links import Keyframe, Link, align, overlaps
from learn_to_look.estimation.spherical.room.recognition import recognise
from learn_to_look.estimation.view import COARSE, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

_LINKS_EACH = 3
_TEXTURE_SHAPE = (6, 8)
_STALE_FOCAL = 0.03  # patches were warped with a focal length this far off
_RING_GAP = 0.05  # of the way round: how far apart the two ends of a ring may have been placed
_FIELDS = "trail", "R_world_camera", "pose_by_parameters", "pose_covariance", "linked_at_focal_px"
_KEYS = {name: f"keyframe_{name}" for name in _FIELDS}
_KEYS["motor_error_covariance"] = "keyframe_slip_covariance"


class Keyframes:
    """Keyframes, oldest first."""

    def __init__(self) -> None:
        self.keyframes: list[Keyframe] = []

    @property
    def linked(self) -> int:
        """How many keyframes hold a link."""
        return sum(bool(each.links) for each in self.keyframes)

    def add(
        self, belief: SphericalBelief, view: View, trail: Array, R_world_camera: Array
    ) -> Keyframe:
        """A new keyframe, which follows the motor model until it is fitted."""
        kinematics = belief.motors.after(trail)
        slopes = np.c_[np.zeros((3, 8)), kinematics.by_parameters]
        noise = belief.noise(kinematics)
        self.keyframes.append(Keyframe(view, trail, R_world_camera, slopes, noise, noise))
        return self.keyframes[-1]

    def copy(self) -> Keyframes:
        """An album whose poses and links can be changed apart from this one's."""
        twins, album = {each: replace(each) for each in self.keyframes}, Keyframes()
        for twin in twins.values():
            twin.links = [replace(link, partner=twins[link.partner]) for link in twin.links]
            album.keyframes.append(twin)
        return album

    def drop(self, unwanted: Iterable[Keyframe]) -> None:
        gone = set(unwanted)
        self.keyframes = [each for each in self.keyframes if each not in gone]
        for keyframe in self.keyframes:
            kept = [link for link in keyframe.links if link.partner not in gone]
            if len(kept) < min(len(keyframe.links), 2):
                keyframe.linked_at_focal_px = 0.0
            keyframe.links = kept

    def thin_to(self, count: int) -> None:
        """Drops the older of the two closest, so that long dwelling costs none of the spread."""
        while len(self.keyframes) > count:
            gazes = np.array([each.R_world_camera[:, 2] for each in self.keyframes])
            closeness = np.triu(gazes @ gazes.T + 1, 1)
            self.drop([self.keyframes[int(closeness.argmax()) // len(gazes)]])

    def stalest(self, focal_px: float) -> Keyframe | None:
        """The keyframe that most needs new links, if any does."""
        staleness = [abs(each.linked_at_focal_px / focal_px - 1) for each in self.keyframes]
        worst = int(np.argmax(staleness))
        return self.keyframes[worst] if staleness[worst] > _STALE_FOCAL else None

    def relink(self, keyframe: Keyframe, belief: SphericalBelief) -> None:
        """Links a keyframe to its best neighbours. An old link stays if no new one holds."""
        lens, view, pose = belief.lens, keyframe.view, keyframe.R_world_camera
        others = [
            each
            for each in self.keyframes
            if each is not keyframe and all(link.partner is not keyframe for link in each.links)
        ]
        links = {}
        for overlap in overlaps(view, pose, others, lens, _LINKS_EACH):
            found = align(view, pose, overlap, lens, COARSE)
            if found.confirms:
                links[overlap[0]] = found.link
            elif closing := _close_ring(keyframe, overlap[0], belief):
                links[overlap[0]] = closing
        older = [link for link in keyframe.links if link.partner not in links]
        keyframe.links = [*links.values(), *older][: _LINKS_EACH + 1]
        keyframe.linked_at_focal_px = lens.focal_px

    def coverage(self, belief: SphericalBelief, blank_trails: Array) -> Coverage:
        """The keyframes, after some views that showed nothing, which count as seen."""
        blank, count = len(blank_trails), len(blank_trails) + len(self.keyframes)
        postures, poses = np.zeros((count, 2)), np.zeros((count, 3, 3))
        slopes, covariances = np.zeros((count, 3, len(belief.mean))), np.zeros((count, 3, 3))
        textures = np.zeros((count, *_TEXTURE_SHAPE), np.float32)
        if blank:
            postures[:blank] = blank_trails[:, -1]
            poses[:blank] = belief.motors.after(blank_trails).R_world_camera
        for row, each in enumerate(self.keyframes, blank):
            postures[row], poses[row] = each.trail[-1], each.R_world_camera
            slopes[row], covariances[row] = each.pose_by_parameters, each.pose_covariance
            tiles = each.view.textured.astype(np.float32)
            textures[row] = cv2.resize(tiles, _TEXTURE_SHAPE[::-1], interpolation=cv2.INTER_AREA)
        return Coverage(postures, poses, slopes, covariances, textures)

    def state(self) -> dict[str, Any]:
        number = {keyframe: index for index, keyframe in enumerate(self.keyframes)}
        links = [(number[each], link) for each in self.keyframes for link in each.links]
        rows = [
            np.c_[each.pixels_a, each.pixels_b, each.axes.reshape(-1, 4), each.variances]
            for each in (link.matches for _, link in links)
        ]
        return {
            "keyframe_pictures": [each.view.picture for each in self.keyframes],
            **{
                key: [getattr(each, name) for each in self.keyframes] for name, key in _KEYS.items()
            },
            "links": [(number[link.partner], holder, len(link.matches)) for holder, link in links],
            "matches": np.concatenate([np.zeros((0, 10)), *rows]),
        }

    def restore(self, state: Mapping[str, Any], size: tuple[int, int], mask: Array | None) -> None:
        for index, picture in enumerate(state["keyframe_pictures"]):
            values = {name: state[key][index] for name, key in _KEYS.items()}
            self.keyframes.append(Keyframe(View(picture, size, mask), **values))
        rows = state["matches"]
        for partner, holder, count in state["links"]:
            a, b, axes, variances = np.split(rows[:count], [2, 4, 8], axis=1)
            matches, rows = Matches(a, b, axes.reshape(-1, 2, 2), variances), rows[count:]
            self.keyframes[holder].links.append(Link(self.keyframes[partner], matches))


def _close_ring(keyframe: Keyframe, partner: Keyframe, belief: SphericalBelief) -> Link | None:
    """Two views that meet the long way round are off by the focal length's error over that way."""
    way_rad = np.abs((keyframe.trail[-1] - partner.trail[-1]) * belief.motors.gains).max()
    found = recognise(keyframe.view, [partner], belief.lens) if way_rad > np.pi else None
    if found is None:
        return None
    gap_rad = np.linalg.norm(log(found.R_world_camera.T @ keyframe.R_world_camera))
    return found.link if gap_rad < _RING_GAP * way_rad else None
