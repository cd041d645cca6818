"""The bounded set of keyframes: which are kept, and which are linked to which."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.alignment import Alignment, align, overlaps
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS, Keyframe, Link
from learn_to_look.estimation.view import COARSE, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

_TEXTURE_SHAPE = (6, 8)  # of the coarse map for exploring
_FULL_ROOM, _LINKS_IN_A_FULL_ROOM = 12, 2  # with so many keyframes, a third link adds only time
_STALE_FOCAL = 0.03  # patches were warped with a focal length this far off
# A keyframe that seems further off than both of these was taken from another place:
_OTHER_PLACE_RAD, _OTHER_PLACE_SIGMAS = np.radians(0.5), 8.0
_STORED = (
    "R_world_camera", "trail", "pose_by_parameters", "pose_covariance", "motor_error_covariance",
    "linked_at_focal_px",
)  # fmt: skip


class Keyframes(list[Keyframe]):
    """Oldest first."""

    @property
    def linked(self) -> int:
        """How many hold a link."""
        return sum(bool(each.links) for each in self)

    def of(self, camera: int) -> Keyframes:
        return Keyframes(each for each in self if each.view.camera == camera)

    def copy(self) -> Keyframes:
        """Keyframes whose poses and links can be changed apart from these."""
        twins = {each: replace(each) for each in self}
        for twin in twins.values():
            twin.links = [replace(link, partner=twins[link.partner]) for link in twin.links]
        return Keyframes(twins.values())

    def drop(self, unwanted: Iterable[Keyframe]) -> None:
        gone = set(unwanted)
        self[:] = [each for each in self if each not in gone]
        for keyframe in self:
            keyframe.keep_links([link for link in keyframe.links if link.partner not in gone])

    def thin_to(self, count: int, camera: int) -> None:
        """Drops the older of the two closest, so that long dwelling costs none of the spread."""
        while len(own := self.of(camera)) > count:
            gazes = np.array([each.R_world_camera[:, 2] for each in own])
            closeness = np.triu(gazes @ gazes.T + 1, 1)
            self.drop([own[int(closeness.argmax()) // len(gazes)]])

    def stalest(self, belief: SphericalBelief) -> Keyframe | None:
        """The keyframe that most needs new links, if any does."""
        staleness = [abs(k.linked_at_focal_px / k.lens(belief).focal_px - 1) for k in self]
        worst = int(np.argmax(staleness))
        return self[worst] if staleness[worst] > _STALE_FOCAL else None

    def relink(self, keyframe: Keyframe, belief: SphericalBelief, anew: bool = True) -> None:
        """Links a keyframe to its best neighbours. An old link stays if no new one holds.

        Unless they are wanted `anew`, its pose is taken to be good, and its links are kept.
        """
        others = [
            each
            for each in self
            if each is not keyframe and all(link.partner is not keyframe for link in each.links)
        ]
        noise_rad = np.sqrt(belief.noise_variances.sum()) + belief.misfit
        gate_rad = max(_OTHER_PLACE_RAD, _OTHER_PLACE_SIGMAS * noise_rad)
        links = {} if anew else {each.partner: each for each in keyframe.links}
        wanted = (
            _LINKS_IN_A_FULL_ROOM
            if len(others) > _FULL_ROOM * belief.camera_count
            else MOST_LINKS - 1
        )
        for overlap in overlaps(keyframe, others, belief, wanted, not belief.calibrated):
            if overlap[0] in links:
                continue
            found = align(belief, keyframe, overlap, COARSE if anew else 1)
            if found.confirms and (_gap_rad(keyframe, found) < gate_rad or not belief.calibrated):
                links[overlap[0]] = _in_place_of(keyframe.links, found.link)
        older = [link for link in keyframe.links if link.partner not in links]
        keyframe.links = [*links.values(), *older][:MOST_LINKS]
        keyframe.linked_at_focal_px = keyframe.lens(belief).focal_px

    def coverage(self, belief: SphericalBelief, blank_trails: Sequence[Array] = ()) -> Coverage:
        """The keyframes, after some views that showed nothing, which count as seen."""
        blank = len(blank_trails)
        count = len(blank_trails) + len(self)
        postures = np.zeros((count, len(belief.reference_posture)))
        poses = np.zeros((count, 3, 3))
        slopes = np.zeros((count, 3, len(belief.mean)))
        covariances = np.zeros((count, 3, 3))
        textures = np.zeros((count, *_TEXTURE_SHAPE), np.float32)
        motions = np.zeros_like(textures)
        if blank:
            trails = np.array(blank_trails)
            postures[:blank] = trails[:, -1]
            poses[:blank] = belief.motors.after(trails).R_world_camera
        for row, each in enumerate(self, blank):
            postures[row] = each.trail[-1]
            poses[row] = each.R_world_camera
            slopes[row] = each.pose_by_parameters
            covariances[row] = each.pose_covariance
            textures[row] = _coarse(each.view.textured)
            if each.moving is not None and each.moving.any():
                motions[row] = _coarse(each.moving)
        views = Coverage(postures, poses, slopes, covariances, textures)
        return replace(views, linked=self.linked, motions=motions)

    def state(self) -> dict[str, Any]:
        number = {keyframe: index for index, keyframe in enumerate(self)}
        links = [(number[each], link) for each in self for link in each.links]
        rows = [
            np.c_[each.pixels_a, each.pixels_b, each.axes.reshape(-1, 4), each.variances]
            for each in (link.matches for _, link in links)
        ]
        return {
            "keyframe_cameras": [each.view.camera for each in self],
            "keyframe_speeds": [
                0 * each.trail[-1] if each.view.speeds is None else each.view.speeds
                for each in self
            ],
            **{
                _pictures_of(camera): [each.view.picture for each in self.of(camera)]
                for camera in {0, *(each.view.camera for each in self)}
            },
            **{f"keyframe_{name}": [getattr(each, name) for each in self] for name in _STORED},
            **{
                f"keyframe_depth_mm_{index}": np.rint(1000 * each.view.depth_m).astype(np.uint16)
                for index, each in enumerate(self)
                if each.view.depth_m is not None
            },
            "links": [(number[link.partner], holder, len(link.matches)) for holder, link in links],
            "matches": np.concatenate([np.zeros((0, 10)), *rows]),
        }

    @classmethod
    def restored(cls, state: Mapping[str, Any], belief: SphericalBelief) -> Keyframes:
        keyframes = cls()
        for index, camera in enumerate(state["keyframe_cameras"].tolist()):
            values = {name: state[f"keyframe_{name}"][index] for name in _STORED}
            picture = state[_pictures_of(camera)][len(keyframes.of(camera))]
            own = belief.of(camera)
            mask = None if camera else state.get("mask")
            speeds = state["keyframe_speeds"][index]
            view = View(picture, own.size, mask, camera, speeds)
            if (depth_mm := state.get(f"keyframe_depth_mm_{index}")) is not None:
                view.depth_m = depth_mm / np.float32(1000)
            position = own.motors.after(values["trail"]).position
            keyframes.append(Keyframe(view=view, position=position, **values))
        rows = state["matches"]
        for partner, holder, count in state["links"]:
            a, b, axes, variances = np.split(rows[:count], [2, 4, 8], axis=1)
            matches = Matches(a, b, axes.reshape(-1, 2, 2), variances)
            rows = rows[count:]
            keyframes[holder].links.append(Link(keyframes[partner], matches))
        return keyframes


def _coarse(tiles: Array) -> Array:
    shares = cv2.resize(
        tiles.astype(np.float32), _TEXTURE_SHAPE[::-1], interpolation=cv2.INTER_AREA
    )
    return np.asarray(shares)


def _pictures_of(camera: int) -> str:
    """Each camera's are stored apart, since their sizes may differ."""
    return f"keyframe_pictures_{camera}" if camera else "keyframe_pictures"


def _in_place_of(older: Sequence[Link], link: Link) -> Link:
    """It takes over the lost patches that it did not try again, since they show what moves."""
    lost = [link.lost]
    for old in older:
        if old.partner is link.partner:
            tried = np.concatenate([link.matches.pixels_b, link.lost.pixels_b])
            lost.append(old.lost[~(old.lost.pixels_b[:, None] == tried).all(2).any(1)])
    return replace(link, lost=Matches.joined(lost))


def _gap_rad(keyframe: Keyframe, found: Alignment) -> float:
    return float(np.linalg.norm(log(found.R_world_camera.T @ keyframe.R_world_camera)))
