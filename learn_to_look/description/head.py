"""The chain of joints that carries a camera, taken from a URDF."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.description.urdf import Joint, Urdf, listed
from learn_to_look.geometry.arrays import Array

_LEAST_SWING = 0.3  # radians of gaze for each radian of joint: 17 degrees from a joint's own axis
_ALIGNED = 0.9  # the cosine of 26 degrees: axes of two conventions differ by 90


@dataclass(frozen=True, eq=False)
class HeadDescription:
    """With q[i] = posture[servos[i]], for the m turning joints between base and camera:

        T_base_camera = origins[0] Exp(q[0] axes[0]) origins[1] ... origins[m]

    All other joints stand at zero, and are part of the origins.
    """

    text: str  # the URDF
    camera: str  # the optical frame
    base_link: str
    joints: tuple[str, ...]  # those that take set-points, in the posture's order
    limits: Array  # (n, 2), radians
    mount_link: str  # the link that carries the first turning joint
    turning: tuple[str, ...]
    servos: tuple[int, ...]  # a mimic joint has its leader's
    axes: Array  # (m, 3): each unit axis times its mimic multiplier
    origins: Array  # (m + 1, 4, 4)
    origin_names: tuple[str, ...]  # the joint whose <origin> takes the correction of each

    @classmethod
    def from_urdf(
        cls,
        text: str,
        camera: str,
        joints: Sequence[str] | None = None,
        base_link: str | None = None,
        limits: ArrayLike | None = None,
    ) -> HeadDescription:
        """By default: the two joints that carry the camera, their limits, and the URDF's root.

        A ValueError names what is wrong, and lists what there is.
        """
        urdf = Urdf(text)
        camera = _link(urdf, camera, "camera frame")
        path = urdf.path(camera)
        root = path[0].parent if path else camera
        base_link = _link(urdf, base_link or root, "base link")
        to_base = urdf.path(base_link)
        if (to_base[0].parent if to_base else base_link) != root:
            raise ValueError(f"no joints lead from '{base_link}' to '{camera}' in the URDF")
        own = [joint for joint in path if joint not in to_base]
        names = _head_joints(urdf, own, camera) if joints is None else tuple(joints)
        _check_joints(urdf, own, camera, names)

        turning = [
            joint for joint in own if joint.type != "fixed" and urdf.source(joint)[0] in names
        ]
        cuts = [0, *(path.index(joint) + 1 for joint in turning), len(path)]
        stretches = [path[start:end] for start, end in pairwise(cuts)]
        origins = np.array([urdf.at_rest(stretch) for stretch in stretches])
        origins[0] = np.linalg.solve(urdf.at_rest(to_base), origins[0])
        holder = _holder(urdf, stretches[-1])
        head = cls(
            text=text,
            camera=camera,
            base_link=base_link,
            joints=names,
            limits=_limits(urdf, turning, names) if limits is None else np.array(limits, float),
            mount_link=turning[0].parent,
            turning=tuple(joint.name for joint in turning),
            servos=tuple(names.index(urdf.source(joint)[0]) for joint in turning),
            axes=np.array([joint.axis * urdf.source(joint)[1] for joint in turning]),
            origins=origins,
            origin_names=(*(joint.name for joint in turning), holder.name if holder else camera),
        )
        _check_optical(urdf, head)
        return head

    def corrected(self, corrections: ArrayLike) -> str:
        """The text of the head whose origins are `origins @ corrections`, (m + 1, 4, 4)."""
        changes = np.asarray(corrections, float)
        if changes.shape != self.origins.shape or not np.isfinite(changes).all():
            raise ValueError(f"corrections must be {len(self.origins)} finite 4x4 transforms")
        urdf, origins = Urdf(self.text), {}
        path = urdf.path(self.camera)
        ends = [*(path.index(urdf.joints[name]) + 1 for name in self.turning), len(path)]
        for index, (name, change) in enumerate(zip(self.origin_names, changes, strict=True)):
            if (change == np.eye(4)).all():
                continue
            if index and ends[index] == ends[index - 1]:
                raise ValueError(
                    f"the URDF has no origin that could place '{self.camera}' on the joint"
                    f" '{self.turning[-1]}': hang that frame on a fixed joint of its own"
                )
            joint = urdf.joints[name]
            # What lies between this joint's origin and the place where the correction acts.
            beyond = np.linalg.solve(
                joint.origin, urdf.at_rest(path[path.index(joint) : ends[index]])
            )
            origins[name] = joint.origin @ beyond @ change @ np.linalg.inv(beyond)
        return urdf.with_origins(origins)

    def corrections_to(self, text: str) -> Array:
        """Those that give this head the origins that another URDF of it has, above its mount."""
        own, other = (
            HeadDescription.from_urdf(each, self.camera, self.joints, self.mount_link, self.limits)
            for each in (self.text, text)
        )
        if other.turning != own.turning or not np.allclose(other.axes, own.axes):
            raise ValueError(f"the joints that turn '{self.camera}' differ, or their axes do")
        return np.linalg.solve(own.origins, other.origins)


def _link(urdf: Urdf, name: str, role: str) -> str:
    name = name.strip().lstrip("/")
    if name not in urdf.links:
        nearest = difflib.get_close_matches(name, urdf.links, 5, 0)
        raise ValueError(
            f"the {role} '{name}' is no link of the URDF. The nearest names are {listed(nearest)};"
            f" its optical frames are {listed(_named_optical(urdf))}"
        )
    return name


def _named_optical(urdf: Urdf) -> list[str]:
    return sorted(link for link in urdf.links if "optical" in link.lower())


def _commanded(urdf: Urdf, path: Sequence[Joint]) -> list[str]:
    """The joints whose set-points turn the end of a path."""
    return list(dict.fromkeys(urdf.source(joint)[0] for joint in path if joint.turns))


def _head_joints(urdf: Urdf, path: list[Joint], camera: str) -> tuple[str, ...]:
    """The head ends, seen from the camera, where a joint slides or also carries another limb."""
    movable = [joint for joint in path if joint.type != "fixed"]
    below = {joint for each in movable if not each.turns for joint in urdf.path(each.child)}
    for limb in urdf.joints.values():
        if limb.type != "fixed" and not limb.leader and limb not in path:
            carriers = set(urdf.path(limb.parent))
            below |= set() if carriers.issuperset(movable) else carriers  # a jaw is no limb
    head = [joint for joint in movable if joint not in below]
    names, choice = _commanded(urdf, head), _commanded(urdf, path)
    if len(names) == 2:
        return tuple(names)
    if len(choice) < 2:
        raise ValueError(
            f"a head needs two revolute or continuous joints, but those that turn '{camera}' are"
            f" {listed(choice)}. The URDF's optical frames are {listed(_named_optical(urdf))}"
        )
    raise ValueError(
        f"'{camera}' is turned by {listed(choice)}, and the URDF does not show which two are the"
        " head's. Name them in `joints`"
    )


def _check_joints(urdf: Urdf, path: list[Joint], camera: str, names: tuple[str, ...]) -> None:
    choice = _commanded(urdf, path)
    there_are = f"The joints that turn '{camera}' are {listed(choice)}"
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
    """A leader keeps its mimic joints within their limits too. Without any, it has one turn."""
    limits = np.array([urdf.joints[name].limits for name in names])
    for joint in turning:
        name, multiplier, offset = urdf.source(joint)
        if joint.leader and multiplier and joint.limits[0] < joint.limits[1]:
            low, high = sorted((np.array(joint.limits) - offset) / multiplier)
            limits[names.index(name)] = limits[names.index(name)].clip(low, high)
    if stuck := [name for name, (low, high) in zip(names, limits, strict=True) if low >= high]:
        raise ValueError(
            f"the URDF leaves {listed(stuck)} no room to turn: mend <limit lower upper>, or give"
            " the limits yourself"
        )
    return np.where(np.isinf(limits), (-np.pi, np.pi), limits)


def _holder(urdf: Urdf, stretch: list[Joint]) -> Joint | None:
    """The joint that holds the camera's body, so that its other frames are corrected with it."""
    moving = [index for index, joint in enumerate(stretch) if joint.type != "fixed"]
    rigid = stretch[max(moving, default=-1) + 1 :] or stretch
    return next((j for j in reversed(rigid) if j.child in urdf.bodies), rigid[0] if rigid else None)


def _check_optical(urdf: Urdf, head: HeadDescription) -> None:
    """An optical frame looks along z. A body frame, with which it is confused, looks along x."""
    poses = [head.origins[0]]
    for origin in head.origins[1:]:
        poses.append(poses[-1] @ origin)
    axes = np.array([pose[:3, :3] @ axis for pose, axis in zip(poses, head.axes, strict=False)])
    x, _, z = poses[-1][:3, :3].T

    def is_steered(direction: Array) -> bool:
        swings = np.linalg.svd(np.cross(axes, direction), compute_uv=False)
        return bool(swings[:2].min() > _LEAST_SWING)

    looks_down, looks_up = z[2] < -_ALIGNED, z[2] > _ALIGNED
    like_a_body = is_steered(x) and not looks_down and (looks_up or not is_steered(z))
    last = urdf.joints[head.turning[-1]]
    beside = [link for link in _named_optical(urdf) if last in urdf.path(link)]
    own_z = urdf.at_rest(urdf.path(head.camera))[:3, 2]
    agree = [urdf.at_rest(urdf.path(link))[:3, 2] @ own_z > _ALIGNED for link in beside]
    if like_a_body or (agree and not any(agree)):
        others = [link for link in beside if link != head.camera]
        mend = (
            f"The optical frames on this head are {listed(others)}"
            if others
            else 'Hang a frame on it by a fixed joint with rpy="-1.5708 0 -1.5708", and name that'
        )
        raise ValueError(
            f"'{head.camera}' is not an optical frame, whose z looks forward, x right and y down."
            f" {mend}"
        )
