"""The joints that carry a head's cameras, taken from a URDF."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.description.urdf import BORROWED, Joint, Urdf, listed, movable, without_borrowed
from learn_to_look.geometry.arrays import Array

MOST_JOINTS = 8
MOST_CAMERAS = 4

# Any more joints above a camera may be an arm or a waist, which must not be moved unasked.
_JOINTS_OF_ONE_CAMERA = 2
_JOINTS_OF_AN_EYE = 5  # on a head with several cameras

_JOINTS_OF_A_NECK = 4  # a camera on more is an arm's, and may hang on its gripper
_FACE_M = 0.3  # from a camera: as far as a jaw, an eyelid or an ear reaches
_ENDLESS_RAD = 1e3  # exporters write limits such as 1e16 for a joint that has none


@dataclass(frozen=True, eq=False)
class HeadDescription:
    """The kinematics of a head: a tree of m turning joints and its cameras.

    For one camera, with q[i] = posture[servos[i]]:

        T_base_camera = origins[0] Exp(q[0] axes[0]) origins[1] ... origins[m]

    All other joints stand at zero, and are part of the origins.
    """

    text: str  # the URDF
    cameras: tuple[str, ...]  # the optical frames
    base_link: str
    joints: tuple[str, ...]  # those that take set-points, in the posture's order
    limits: Array  # (n, 2), radians
    mount_link: str  # the link that carries the first turning joint
    turning: tuple[str, ...]  # the m joints, mimic joints included, each after those that carry it
    servos: tuple[int, ...]  # each turning joint's index in the posture; a mimic has its leader's
    axes: Array  # (m, 3): each unit axis times its mimic multiplier
    carried: tuple[tuple[bool, ...], ...]  # for each camera, which turning joints carry it
    # For each turning joint, and then each camera:
    origins: Array  # 4x4
    parents: tuple[int, ...]  # the turning joint that the origin hangs on; -1 is the base
    origin_names: tuple[str, ...]  # the joint whose <origin> takes its correction

    @property
    def camera(self) -> str:
        """The first camera, whose pixels are aimed at."""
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
        """Reads the head that carries some cameras from the text of a URDF.

        The defaults are the joints that carry the cameras, their limits, and the URDF's root.
        A ValueError names what is wrong, and lists what there is.
        """
        urdf = Urdf(text)
        frames = _camera_frames(urdf, [cameras] if isinstance(cameras, str) else cameras)
        paths = [urdf.path(frame) for frame in frames]
        base_link = link_named(urdf, base_link or _root(urdf, frames[0]), "base link")
        apart = [frame for frame in frames if _root(urdf, frame) != _root(urdf, base_link)]
        if apart:
            raise ValueError(f"no joints lead from '{base_link}' to {listed(apart)} in the URDF")
        to_base = urdf.path(base_link)
        own = [joint for joint in dict.fromkeys(chain(*paths)) if joint not in to_base]
        names = _head_joints(urdf, own, frames) if joints is None else tuple(joints)
        _check_joints(urdf, own, frames, names)

        turning = [joint for joint in movable(own) if urdf.source(joint)[0] in names]
        still = [frame for frame in frames if set(urdf.path(frame)).isdisjoint(turning)]
        if still:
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
        """Returns origins (..., joints and cameras, 4, 4) as poses on the base, at zero posture."""
        frames = np.array(origins)
        for index, parent in enumerate(self.parents):
            if parent >= 0:
                frames[..., index, :, :] = frames[..., parent, :, :] @ origins[..., index, :, :]
        return frames

    def corrected(self, corrections: ArrayLike) -> str:
        """Returns the URDF of the head whose origins are `origins @ corrections`."""
        changes = np.asarray(corrections, float)
        if changes.shape != self.origins.shape or not np.isfinite(changes).all():
            raise ValueError(f"corrections must be {len(self.origins)} finite 4x4 transforms")
        urdf = Urdf(self.text)
        turning = [urdf.joints[name] for name in self.turning]
        _, stretches = _stretches(urdf, turning, self.cameras)
        depths = [len(urdf.path(stretch[-1].child)) if stretch else 0 for stretch in stretches]
        origins: dict[str, Array] = {}
        # Nearest the base first, so that what shares a corrected joint can make up for it.
        for index in np.argsort(depths, kind="stable"):
            stretch = stretches[index]
            is_changed = (changes[index] != np.eye(4)).any()
            if is_changed or any(joint.name in origins for joint in stretch):
                name = self.origin_names[index]
                origins[name] = _corrected_origin(urdf, name, stretch, changes[index], origins)
        return without_borrowed(urdf.with_origins(origins))

    def corrections_to(self, text: str) -> Array:
        """Returns the corrections that give this head another URDF's origins, above its mount."""
        own, other = (
            HeadDescription.from_urdf(urdf, self.cameras, self.joints, self.mount_link, self.limits)
            for urdf in (self.text, text)
        )
        if other.turning != own.turning or not np.allclose(other.axes, own.axes):
            raise ValueError(f"the joints that turn '{self.camera}' differ, or their axes do")
        return np.linalg.solve(own.origins, other.origins)


def link_named(urdf: Urdf, name: str, role: str) -> str:
    """Returns the name as the URDF has it. A ValueError lists the nearest ones."""
    name = name.strip().lstrip("/")
    if name not in urdf.links:
        nearest = difflib.get_close_matches(name, urdf.links, n=5, cutoff=0)
        raise ValueError(
            f"the {role} '{name}' is no link of the URDF. The nearest names are {listed(nearest)};"
            f" its optical frames are {listed(urdf.optical_frames)}"
        )
    return name


def _camera_frames(urdf: Urdf, names: Sequence[str]) -> tuple[str, ...]:
    frames = tuple(link_named(urdf, name, "camera frame") for name in names)
    if not 1 <= len(frames) <= MOST_CAMERAS or len(set(frames)) != len(frames):
        raise ValueError(f"name 1 to {MOST_CAMERAS} cameras, each once, not {listed(frames)}")
    return frames


def _root(urdf: Urdf, link: str) -> str:
    path = urdf.path(link)
    return path[0].parent if path else link


def _stretches(
    urdf: Urdf, turning: list[Joint], cameras: Sequence[str]
) -> tuple[tuple[int, ...], list[list[Joint]]]:
    """Returns the parent and the stretch of each turning joint, and then of each camera.

    The parent is the index of the turning joint before it, or -1. The stretch is the joints that
    lead from there to it, itself included.
    """
    parents = []
    stretches = []
    ends = [(joint.child, joint) for joint in turning] + [(frame, None) for frame in cameras]
    for link, own in ends:
        path = urdf.path(link)
        before = [joint for joint in path if joint in turning and joint is not own]
        if before:
            parents.append(turning.index(before[-1]))
            stretches.append(path[path.index(before[-1]) + 1 :])
        else:
            parents.append(-1)
            stretches.append(path)
    return tuple(parents), stretches


def _corrected_origin(
    urdf: Urdf, name: str, stretch: list[Joint], change: Array, corrected: Mapping[str, Array]
) -> Array:
    """Returns the origin of the named joint that moves the end of its stretch by `change`.

    It makes up for joints before it whose origins have been `corrected` already.
    """
    names = [joint.name for joint in stretch]
    if name not in names or name.endswith(BORROWED):
        raise ValueError(
            f"the URDF has no origin that could place '{name}' on its joint:"
            " hang that frame on a fixed joint of its own"
        )
    index = names.index(name)
    beyond = urdf.at_rest(stretch[index:])
    before = np.eye(4)
    for joint in stretch[:index]:
        motion = np.linalg.solve(joint.origin, urdf.at_rest([joint]))
        before = before @ corrected.get(joint.name, joint.origin) @ motion
    wanted = urdf.at_rest(stretch) @ change
    origin: Array = np.linalg.solve(before, wanted) @ np.linalg.solve(beyond, stretch[index].origin)
    return origin


def _head_joints(urdf: Urdf, path: list[Joint], cameras: Sequence[str]) -> tuple[str, ...]:
    """Returns the head's joints among those on the cameras' path, if the URDF makes them clear.

    The head ends, seen from the camera, where a joint slides or also carries another limb.
    """
    carrying_limbs = _carrying_other_limbs(urdf, path, cameras)
    below_head = set(carrying_limbs)
    for joint in movable(path):
        if not joint.turns:
            below_head.update(urdf.path(joint.child))
    head = [joint for joint in movable(path) if joint not in below_head]
    names = urdf.commanding(head)
    choice = urdf.commanding(path)
    longest = max(
        len(urdf.commanding(joint for joint in urdf.path(camera) if joint in head))
        for camera in cameras
    )
    most = _JOINTS_OF_AN_EYE if len(cameras) > 1 else _JOINTS_OF_ONE_CAMERA
    if names and min(len(choice), 2) <= longest <= most:
        return tuple(names)
    if not choice:
        raise ValueError(
            f"no revolute or continuous joint turns {listed(cameras)}. The URDF's optical frames"
            f" are {listed(urdf.optical_frames)}"
        )
    message = (
        f"{listed(cameras)} is turned by {listed(choice)}, and the URDF does not show which are the"
        " head's. Name them in `joints`"
    )
    loaded = urdf.commanding(joint for joint in path if joint in carrying_limbs)
    if loaded:
        message += f". Other limbs swing with {listed(loaded)}"
    raise ValueError(message)


def _carrying_other_limbs(urdf: Urdf, path: list[Joint], cameras: Sequence[str]) -> set[Joint]:
    """Returns the joints that carry a driven joint that is not on the path, nor of the face."""
    carrying = set()
    for limb in movable(urdf.joints.values()):
        if limb.leader or limb in path:
            continue
        if not any(_is_of_the_face(urdf, limb, path, camera) for camera in cameras):
            carrying.update(urdf.path(limb.parent))
    return carrying


def _is_of_the_face(urdf: Urdf, part: Joint, path: list[Joint], camera: str) -> bool:
    """Returns whether a joint is a jaw or the like: lone, small, and close to the camera."""
    carriers = set(movable(urdf.path(part.parent)))
    to_camera = set(movable(urdf.path(camera)))
    if not (to_camera and to_camera <= carriers <= set(path)):
        return False
    paths_beyond = [way for way in map(urdf.path, urdf.links) if part in way]
    try:
        camera_position = urdf.at_rest(urdf.path(camera))[:3, 3]
        positions = [urdf.at_rest(way)[:3, 3] for way in paths_beyond]
    except ValueError:  # a flaw in another part of the robot must not rule out the head
        return False
    return all(np.linalg.norm(position - camera_position) < _FACE_M for position in positions)


def _check_joints(
    urdf: Urdf, path: list[Joint], cameras: Sequence[str], names: tuple[str, ...]
) -> None:
    """Raises ValueError unless each name is of a joint that takes set-points and turns a camera."""
    choice = urdf.commanding(path)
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
    """Returns the named joints' limits, narrowed so that their mimic joints keep to theirs too."""
    limits = np.array([urdf.joints[name].limits for name in names])
    for joint in turning:
        name, multiplier, offset = urdf.source(joint)
        if joint.leader and multiplier and joint.limits[0] < joint.limits[1]:
            low, high = sorted((np.array(joint.limits) - offset) / multiplier)
            limits[names.index(name)] = limits[names.index(name)].clip(low, high)
    stuck = [name for name, (low, high) in zip(names, limits, strict=True) if low >= high]
    if stuck:
        raise ValueError(
            f"the URDF leaves {listed(stuck)} no room to turn: fix <limit lower upper>, or give"
            " the limits yourself"
        )
    is_endless = (np.abs(limits) > _ENDLESS_RAD).all(1)
    return np.where(is_endless[:, None], (-np.inf, np.inf), limits)


def _holders(urdf: Urdf, cameras: Sequence[str], stretches: list[list[Joint]]) -> list[str]:
    """Returns the joint that holds each camera's body, so that its other frames move with it.

    Of two cameras in one body, the second has its own joint. A camera with none gives its name.
    """
    holders = list(cameras)
    taken = set()
    for index in np.argsort([len(urdf.path(camera)) for camera in cameras], kind="stable"):
        stretch = [joint for joint in stretches[index] if joint not in taken]
        if not stretch:
            continue
        candidates = _fixed_tail(stretch) or stretch
        if len(cameras) == 1 and len(urdf.commanding(urdf.path(cameras[0]))) > _JOINTS_OF_A_NECK:
            candidates = _of_the_camera(candidates)
        with_bodies = [joint for joint in candidates if joint.child in urdf.bodies]
        holder = with_bodies[-1] if with_bodies else candidates[0]
        holders[index] = holder.name
        taken.update(stretch)
    return holders


def _fixed_tail(joints: list[Joint]) -> list[Joint]:
    """Returns the joints after the last one that can move."""
    moving = movable(joints)
    return joints[joints.index(moving[-1]) + 1 :] if moving else joints


def _of_the_camera(joints: list[Joint]) -> list[Joint]:
    """Returns the last joints, whose links are named like the optical frame, unlike a gripper's."""
    optical = joints[-1].child
    words_of_carrier = _shared_first_words(joints[0].parent, optical)
    named_alike = [
        index
        for index, joint in enumerate(joints)
        if _shared_first_words(joint.child, optical) > words_of_carrier
    ]
    last_own = len(joints) - 2 if joints[-1].name.endswith(BORROWED) else len(joints) - 1
    first = max(min([*named_alike, last_own]), 0)
    return joints[first:]


def _shared_first_words(name: str, other: str) -> int:
    count = 0
    for word, other_word in zip(name.split("_"), other.split("_"), strict=False):
        if word != other_word:
            break
        count += 1
    return count
