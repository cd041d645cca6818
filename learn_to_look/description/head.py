"""The joints that carry a head's cameras, taken from a URDF."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.description.urdf import BORROWED, Joint, Urdf, listed, without_borrowed
from learn_to_look.geometry.arrays import Array

MOST_JOINTS = 8
MOST_CAMERAS = 4

# Any more joints above a camera may be an arm or a waist, which must not be moved unasked.
_JOINTS_OF_ONE_CAMERA, _JOINTS_OF_AN_EYE = 2, 5
_JOINTS_OF_A_NECK = 4  # a camera on more is an arm's, and may hang on its gripper
_FACE_M = 0.3  # from a camera: as far as a jaw, an eyelid or an ear reaches
_ENDLESS_RAD = 1e3  # exporters write limits such as 1e16 for a joint that has none


@dataclass(frozen=True, eq=False)
class HeadDescription:
    """The m turning joints and the cameras form a tree. With q[i] = posture[servos[i]], for one:

        T_base_camera = origins[0] Exp(q[0] axes[0]) origins[1] ... origins[m]

    All other joints stand at zero, and are part of the origins.
    """

    text: str  # the URDF
    cameras: tuple[str, ...]  # the optical frames
    base_link: str
    joints: tuple[str, ...]  # those that take set-points, in the posture's order
    limits: Array  # (n, 2), radians
    mount_link: str  # the link that carries the first turning joint
    turning: tuple[str, ...]  # each after those that carry it
    servos: tuple[int, ...]  # a mimic joint has its leader's
    axes: Array  # (m, 3): each unit axis times its mimic multiplier
    carried: tuple[tuple[bool, ...], ...]  # for each camera, which turning joints carry it
    # For each turning joint, and then each camera:
    origins: Array  # 4x4
    parents: tuple[int, ...]  # the turning joint that the origin hangs on; -1 is the base
    origin_names: tuple[str, ...]  # the joint whose <origin> takes its correction

    @property
    def camera(self) -> str:
        """The first, whose pixels are aimed at."""
        return self.cameras[0]

    @classmethod
    def from_urdf(
        cls,
        text: str,
        cameras: Sequence[str] | str,
        joints: Sequence[str] | None = None,
        base_link: str | None = None,
        limits: ArrayLike | None = None,
    ) -> HeadDescription:
        """By default: the joints that carry the cameras, their limits, and the URDF's root.

        A ValueError names what is wrong, and lists what there is.
        """
        urdf = Urdf(text)
        frames = _camera_frames(urdf, [cameras] if isinstance(cameras, str) else cameras)
        paths = [urdf.path(frame) for frame in frames]
        base_link = link_named(urdf, base_link or _root(urdf, frames[0]), "base link")
        if apart := [each for each in frames if _root(urdf, each) != _root(urdf, base_link)]:
            raise ValueError(f"no joints lead from '{base_link}' to {listed(apart)} in the URDF")
        to_base = urdf.path(base_link)
        own = [joint for joint in dict.fromkeys(chain(*paths)) if joint not in to_base]
        names = _head_joints(urdf, own, frames) if joints is None else tuple(joints)
        _check_joints(urdf, own, frames, names)

        turning = [j for j in own if j.type != "fixed" and urdf.source(j)[0] in names]
        if still := [f for f, path in zip(frames, paths, strict=True) if not {*path} & {*turning}]:
            raise ValueError(f"none of the joints {listed(names)} moves {listed(still)}")
        parents, stretches = _stretches(urdf, turning, frames)
        origins = np.array([urdf.at_rest(stretch) for stretch in stretches])
        on_base = np.array(parents) < 0
        origins[on_base] = np.linalg.solve(urdf.at_rest(to_base), origins[on_base])
        return cls(
            text=text,
            cameras=frames,
            base_link=base_link,
            joints=names,
            limits=_limits(urdf, turning, names) if limits is None else np.array(limits, float),
            mount_link=turning[0].parent,
            turning=tuple(joint.name for joint in turning),
            servos=tuple(names.index(urdf.source(joint)[0]) for joint in turning),
            axes=np.array([joint.axis * urdf.source(joint)[1] for joint in turning]),
            carried=tuple(tuple(joint in path for joint in turning) for path in paths),
            origins=origins,
            parents=parents,
            origin_names=(
                *(joint.name for joint in turning),
                *_holders(urdf, frames, stretches[len(turning) :]),
            ),
        )

    def frames(self, origins: Array) -> Array:
        """Origins (..., joints and cameras, 4, 4) as poses on the base, with all joints at zero."""
        frames = np.array(origins)
        for index, parent in enumerate(self.parents):
            if parent >= 0:
                frames[..., index, :, :] = frames[..., parent, :, :] @ origins[..., index, :, :]
        return frames

    def corrected(self, corrections: ArrayLike) -> str:
        """The text of the head whose origins are `origins @ corrections`."""
        changes = np.asarray(corrections, float)
        if changes.shape != self.origins.shape or not np.isfinite(changes).all():
            raise ValueError(f"corrections must be {len(self.origins)} finite 4x4 transforms")
        urdf = Urdf(self.text)
        stretches = _stretches(urdf, [urdf.joints[name] for name in self.turning], self.cameras)[1]
        origins: dict[str, Array] = {}
        # Nearest the base first, so that what shares a corrected joint can make up for it.
        for name, stretch, change in sorted(
            zip(self.origin_names, stretches, changes, strict=True),
            key=lambda each: len(urdf.path(each[1][-1].child)) if each[1] else 0,
        ):
            if (change == np.eye(4)).all() and not any(j.name in origins for j in stretch):
                continue
            joint = next((each for each in stretch if each.name == name), None)
            if joint is None or name.endswith(BORROWED):
                raise ValueError(
                    f"the URDF has no origin that could place '{name}' on its joint:"
                    " hang that frame on a fixed joint of its own"
                )
            before = np.eye(4)
            beyond = urdf.at_rest(stretch[stretch.index(joint) :])
            for each in stretch[: stretch.index(joint)]:
                motion = np.linalg.solve(each.origin, urdf.at_rest([each]))
                before = before @ origins.get(each.name, each.origin) @ motion
            wanted = urdf.at_rest(stretch) @ change
            origins[name] = np.linalg.solve(before, wanted) @ np.linalg.solve(beyond, joint.origin)
        return without_borrowed(urdf.with_origins(origins))

    def corrections_to(self, text: str) -> Array:
        """Those that give this head the origins that another URDF of it has, above its mount."""
        own, other = (
            HeadDescription.from_urdf(each, self.cameras, self.joints, self.mount_link, self.limits)
            for each in (self.text, text)
        )
        if other.turning != own.turning or not np.allclose(other.axes, own.axes):
            raise ValueError(f"the joints that turn '{self.camera}' differ, or their axes do")
        return np.linalg.solve(own.origins, other.origins)


def link_named(urdf: Urdf, name: str, role: str) -> str:
    """Returns the name as the URDF has it. A ValueError lists the nearest ones."""
    name = name.strip().lstrip("/")
    if name not in urdf.links:
        nearest = difflib.get_close_matches(name, urdf.links, 5, 0)
        raise ValueError(
            f"the {role} '{name}' is no link of the URDF. The nearest names are {listed(nearest)};"
            f" its optical frames are {listed(urdf.optical_frames)}"
        )
    return name


def _camera_frames(urdf: Urdf, names: Sequence[str]) -> tuple[str, ...]:
    frames = tuple(link_named(urdf, name, "camera frame") for name in names)
    if not 0 < len(set(frames)) == len(frames) <= MOST_CAMERAS:
        raise ValueError(f"name 1 to {MOST_CAMERAS} cameras, each once, not {listed(frames)}")
    return frames


def _root(urdf: Urdf, link: str) -> str:
    return next((joint.parent for joint in urdf.path(link)), link)


def _stretches(
    urdf: Urdf, turning: list[Joint], cameras: Sequence[str]
) -> tuple[tuple[int, ...], list[list[Joint]]]:
    """For each turning joint and camera: the turning joint before it, and the way from there."""
    parents = []
    stretches = []
    ends = [(joint.child, joint) for joint in turning] + [(frame, None) for frame in cameras]
    for link, own in ends:
        path = urdf.path(link)
        before = [joint for joint in path if joint in turning and joint is not own]
        parents.append(turning.index(before[-1]) if before else -1)
        stretches.append(path[path.index(before[-1]) + 1 :] if before else path)
    return tuple(parents), stretches


def _commanded(urdf: Urdf, path: Sequence[Joint]) -> list[str]:
    """The joints whose set-points turn the end of a path."""
    return list(dict.fromkeys(urdf.source(joint)[0] for joint in path if joint.turns))


def _head_joints(urdf: Urdf, path: list[Joint], cameras: Sequence[str]) -> tuple[str, ...]:
    """The head ends, seen from the camera, where a joint slides or also carries another limb."""
    movable = [joint for joint in path if joint.type != "fixed"]
    below = {joint for each in movable if not each.turns for joint in urdf.path(each.child)}
    limbs = [
        joint
        for joint in urdf.joints.values()
        if joint.type != "fixed" and not joint.leader and joint not in path
    ]
    carrying = {
        joint
        for limb in limbs
        if not any(_is_of_the_face(urdf, limb, path, camera) for camera in cameras)
        for joint in urdf.path(limb.parent)
    }
    below |= carrying
    head = [joint for joint in movable if joint not in below]
    names = _commanded(urdf, head)
    choice = _commanded(urdf, path)
    longest = max(len(_commanded(urdf, [j for j in urdf.path(c) if j in head])) for c in cameras)
    most = _JOINTS_OF_AN_EYE if len(cameras) > 1 else _JOINTS_OF_ONE_CAMERA
    if names and min(len(choice), 2) <= longest <= most:
        return tuple(names)
    if not choice:
        raise ValueError(
            f"no revolute or continuous joint turns {listed(cameras)}. The URDF's optical frames"
            f" are {listed(urdf.optical_frames)}"
        )
    loaded = _commanded(urdf, [joint for joint in path if joint in carrying])
    raise ValueError(
        f"{listed(cameras)} is turned by {listed(choice)}, and the URDF does not show which are the"
        " head's. Name them in `joints`"
        + (f". Other limbs swing with {listed(loaded)}" if loaded else "")
    )


def _is_of_the_face(urdf: Urdf, part: Joint, path: list[Joint], camera: str) -> bool:
    """Whether a joint that moves no camera is a jaw or the like: lone, small, and by the camera."""
    carriers = {joint for joint in urdf.path(part.parent) if joint.type != "fixed"}
    to_camera = {joint for joint in urdf.path(camera) if joint.type != "fixed"}
    if not (to_camera and to_camera <= carriers <= set(path)):
        return False
    beyond = [way for way in map(urdf.path, urdf.links) if part in way]
    try:
        lens, *frames = (urdf.at_rest(way)[:3, 3] for way in (urdf.path(camera), *beyond))
    except ValueError:  # a flaw in another part of the robot is no bar to the head
        return False
    return all(np.linalg.norm(frame - lens) < _FACE_M for frame in frames)


def _check_joints(
    urdf: Urdf, path: list[Joint], cameras: Sequence[str], names: tuple[str, ...]
) -> None:
    choice = _commanded(urdf, path)
    there_are = f"The joints that turn {listed(cameras)} are {listed(choice)}"
    if len(names) > MOST_JOINTS:
        raise ValueError(f"a head has at most {MOST_JOINTS} joints, not {len(names)}")
    if not names or len(set(names)) != len(names):
        raise ValueError(f"each joint must be named once, not {listed(names)}. {there_are}")
    for name in names:
        joint = urdf.joints.get(name)
        if joint is None:
            raise ValueError(f"the URDF has no joint '{name}'. {there_are}")
        if joint.leader:
            raise ValueError(
                f"'{name}' mimics '{joint.leader}', and takes no set-point. {there_are}"
            )
        if not joint.turns:
            raise ValueError(f"the joint '{name}' is {joint.type}, and does not turn. {there_are}")
        if name not in choice:
            raise ValueError(f"the joint '{name}' does not move the camera. {there_are}")
    for joint in path:
        if joint.type == "prismatic" and urdf.source(joint)[0] in names:
            raise ValueError(f"'{joint.name}' slides with a joint of the head, which may only turn")


def _limits(urdf: Urdf, turning: list[Joint], names: tuple[str, ...]) -> Array:
    """A leader keeps its mimic joints within their limits too."""
    limits = np.array([urdf.joints[name].limits for name in names])
    for joint in turning:
        name, multiplier, offset = urdf.source(joint)
        if joint.leader and multiplier and joint.limits[0] < joint.limits[1]:
            low, high = sorted((np.array(joint.limits) - offset) / multiplier)
            limits[names.index(name)] = limits[names.index(name)].clip(low, high)
    if stuck := [name for name, (low, high) in zip(names, limits, strict=True) if low >= high]:
        raise ValueError(
            f"the URDF leaves {listed(stuck)} no room to turn: fix <limit lower upper>, or give"
            " the limits yourself"
        )
    return np.where((np.abs(limits) > _ENDLESS_RAD).all(1)[:, None], (-np.inf, np.inf), limits)


def _holders(urdf: Urdf, cameras: Sequence[str], stretches: list[list[Joint]]) -> list[str]:
    """The joint that holds each camera's body, so that its other frames are corrected with it.

    Of two cameras in one body, the second has its own joint. A camera with none gives its name.
    """
    holders = list(cameras)
    taken = set()
    for index in np.argsort([len(urdf.path(each)) for each in cameras], kind="stable"):
        stretch = [joint for joint in stretches[index] if joint not in taken]
        moving = [place for place, joint in enumerate(stretch) if joint.type != "fixed"]
        if rigid := stretch[max(moving, default=-1) + 1 :] or stretch:
            if (
                len(cameras) == 1
                and len(_commanded(urdf, urdf.path(cameras[0]))) > _JOINTS_OF_A_NECK
            ):
                rigid = _of_the_camera(rigid)
            holders[index] = next((j for j in rigid[::-1] if j.child in urdf.bodies), rigid[0]).name
        taken.update(stretch)
    return holders


def _of_the_camera(rigid: list[Joint]) -> list[Joint]:
    """Returns the last joints, whose links are named like the optical frame, unlike a gripper's."""

    def likeness(link: str) -> int:
        words = zip(link.split("_"), rigid[-1].child.split("_"), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], words)))

    named = [i for i, j in enumerate(rigid) if likeness(j.child) > likeness(rigid[0].parent)]
    last_own = len(rigid) - 2 if rigid[-1].name.endswith(BORROWED) else len(rigid) - 1
    first = max(min([*named, last_own]), 0)
    return rigid[first:]
