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
_FULL_ROOM = 12  # keyframes of each camera
_LINKS_IN_A_FULL_ROOM = 2  # a third link then adds only time
_STALE_FOCAL = 0.03  # patches were warped with a focal length this far off
# A keyframe that seems further off than both of these was taken from another place:
_OTHER_PLACE_RAD = np.radians(0.5)
_OTHER_PLACE_SIGMAS = 8.0
# The fields of a keyframe that are stored as they are:
_STORED = (
    "R_world_camera",
    "trail",
    "pose_by_parameters",
    "pose_covariance",
    "motor_error_covariance",
    "linked_at_focal_px",
)


class Keyframes(list[Keyframe]):
    """A room's keyframes, oldest first."""

    @property
    def linked(self) -> int:
        """The number of keyframes that hold a link."""
        return sum(1 for keyframe in self if keyframe.links)

    def of(self, camera: int) -> Keyframes:
        return Keyframes(keyframe for keyframe in self if keyframe.view.camera == camera)

    def copy(self) -> Keyframes:
        """Returns keyframes whose poses and links can be changed apart from these."""
        twins = {keyframe: replace(keyframe) for keyframe in self}
        for twin in twins.values():
            twin.links = [replace(link, partner=twins[link.partner]) for link in twin.links]
        return Keyframes(twins.values())

    def drop(self, unwanted: Iterable[Keyframe]) -> None:
        gone = set(unwanted)
        self[:] = [keyframe for keyframe in self if keyframe not in gone]
        for keyframe in self:
            keyframe.keep_links([link for link in keyframe.links if link.partner not in gone])

    def thin_to(self, count: int, camera: int) -> None:
        """Drops keyframes of a camera until it has at most `count`.

        The older of the two closest goes first, so that long dwelling costs none of the spread.
        """
        while len(own := self.of(camera)) > count:
            gazes = np.array([keyframe.R_world_camera[:, 2] for keyframe in own])
            closeness = np.triu(gazes @ gazes.T + 1, 1)
            self.drop([own[int(closeness.argmax()) // len(gazes)]])

    def stalest(self, belief: SphericalBelief) -> Keyframe | None:
        """Returns the keyframe that most needs new links, if any does."""
        staleness = [abs(k.linked_at_focal_px / k.lens(belief).focal_px - 1) for k in self]
        worst = int(np.argmax(staleness))
        return self[worst] if staleness[worst] > _STALE_FOCAL else None

    def relink(
        self, keyframe: Keyframe, belief: SphericalBelief, from_scratch: bool = True
    ) -> None:
        """Links a keyframe to its best neighbours. An old link stays if no new one holds.

        Unless `from_scratch`, its pose is taken to be good, and its links are kept.
        """
        others = [
            other
            for other in self
            if other is not keyframe and all(link.partner is not keyframe for link in other.links)
        ]
        noise_rad = np.sqrt(belief.noise_variances.sum()) + belief.misfit
        gate_rad = max(_OTHER_PLACE_RAD, _OTHER_PLACE_SIGMAS * noise_rad)
        links = {} if from_scratch else {link.partner: link for link in keyframe.links}
        is_full = len(others) > _FULL_ROOM * belief.camera_count
        wanted = _LINKS_IN_A_FULL_ROOM if is_full else MOST_LINKS - 1
        for overlap in overlaps(keyframe, others, belief, wanted, only_still=not belief.calibrated):
            partner, _ = overlap
            if partner in links:
                continue
            found = align(belief, keyframe, overlap, COARSE if from_scratch else 1)
            if found.confirms and (_gap_rad(keyframe, found) < gate_rad or not belief.calibrated):
                links[partner] = _in_place_of(keyframe.links, found.link)
        older = [link for link in keyframe.links if link.partner not in links]
        keyframe.links = [*links.values(), *older][:MOST_LINKS]
        keyframe.linked_at_focal_px = keyframe.lens(belief).focal_px

    def coverage(self, belief: SphericalBelief, blank_trails: Sequence[Array] = ()) -> Coverage:
        """Returns the coverage of the views that showed nothing, then of the keyframes."""
        blank = len(blank_trails)
        count = blank + len(self)
        postures = np.zeros((count, len(belief.reference_posture)))
        poses = np.zeros((count, 3, 3))
        jacobians = np.zeros((count, 3, len(belief.mean)))
        covariances = np.zeros((count, 3, 3))
        textures = np.zeros((count, *_TEXTURE_SHAPE), np.float32)
        motions = np.zeros_like(textures)
        if blank:
            trails = np.array(blank_trails)
            postures[:blank] = trails[:, -1]
            poses[:blank] = belief.motors.after(trails).R_world_camera
        for row, keyframe in enumerate(self, blank):
            postures[row] = keyframe.trail[-1]
            poses[row] = keyframe.R_world_camera
            jacobians[row] = keyframe.pose_by_parameters
            covariances[row] = keyframe.pose_covariance
            textures[row] = _coarse(keyframe.view.textured)
            if keyframe.moving is not None and keyframe.moving.any():
                motions[row] = _coarse(keyframe.moving)
        views = Coverage(postures, poses, jacobians, covariances, textures)
        return replace(views, linked=self.linked, motions=motions)

    def state(self) -> dict[str, Any]:
        """Returns the keyframes and their links as named arrays."""
        state: dict[str, Any] = {
            "keyframe_cameras": [keyframe.view.camera for keyframe in self],
            "keyframe_speeds": [_speeds(keyframe) for keyframe in self],
        }
        for camera in {0, *state["keyframe_cameras"]}:
            state[_pictures_key(camera)] = [keyframe.view.picture for keyframe in self.of(camera)]
        for name in _STORED:
            state[f"keyframe_{name}"] = [getattr(keyframe, name) for keyframe in self]
        for index, keyframe in enumerate(self):
            if keyframe.view.depth_m is not None:
                depth_mm = np.rint(1000 * keyframe.view.depth_m).astype(np.uint16)
                state[f"keyframe_depth_mm_{index}"] = depth_mm
        return {**state, **self._links_state()}

    def _links_state(self) -> dict[str, Any]:
        """Returns a row (partner, holder, count) for each link, and all their matches in order."""
        number = {keyframe: index for index, keyframe in enumerate(self)}
        links = []
        rows = [np.zeros((0, 10))]
        for holder in self:
            for link in holder.links:
                matches = link.matches
                links.append((number[link.partner], number[holder], len(matches)))
                axes = matches.axes.reshape(-1, 4)
                rows.append(np.c_[matches.pixels_a, matches.pixels_b, axes, matches.variances])
        return {"links": links, "matches": np.concatenate(rows)}

    @classmethod
    def restored(cls, state: Mapping[str, Any], belief: SphericalBelief) -> Keyframes:
        """Returns the keyframes that `state` was called on."""
        keyframes = cls()
        for index, camera in enumerate(state["keyframe_cameras"].tolist()):
            values = {name: state[f"keyframe_{name}"][index] for name in _STORED}
            picture = state[_pictures_key(camera)][len(keyframes.of(camera))]
            own = belief.of(camera)
            mask = None if camera else state.get("mask")
            speeds = state["keyframe_speeds"][index]
            view = View(picture, own.size, mask, camera, speeds)
            depth_mm = state.get(f"keyframe_depth_mm_{index}")
            if depth_mm is not None:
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


def _speeds(keyframe: Keyframe) -> Array:
    speeds = keyframe.view.speeds
    return np.zeros_like(keyframe.trail[-1]) if speeds is None else speeds


def _coarse(tiles: Array) -> Array:
    shares = cv2.resize(
        tiles.astype(np.float32), _TEXTURE_SHAPE[::-1], interpolation=cv2.INTER_AREA
    )
    return np.asarray(shares)


def _pictures_key(camera: int) -> str:
    """Returns the key of a camera's pictures. They are stored apart, since sizes may differ."""
    return f"keyframe_pictures_{camera}" if camera else "keyframe_pictures"


def _in_place_of(older: Sequence[Link], link: Link) -> Link:
    """Returns a new link, with the patches that an older one lost and it did not try again.

    Those are kept because they show what moves.
    """
    lost = [link.lost]
    for old in older:
        if old.partner is link.partner:
            tried = np.concatenate([link.matches.pixels_b, link.lost.pixels_b])
            was_tried = (old.lost.pixels_b[:, None] == tried).all(2).any(1)
            lost.append(old.lost[~was_tried])
    return replace(link, lost=Matches.joined(lost))


def _gap_rad(keyframe: Keyframe, found: Alignment) -> float:
    return float(np.linalg.norm(log(found.R_world_camera.T @ keyframe.R_world_camera)))
