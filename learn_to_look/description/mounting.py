"""Which optical frame of a URDF a camera's pictures belong to, and which joints turn it."""

from __future__ import annotations

from learn_to_look.description.head import MOST_JOINTS, HeadDescription
from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array

_ALIGNED = 0.9  # the cosine of 26 degrees: the z of a body frame is at 90 to an optical one's


def optical_frames_for(text: str, stamped: str) -> list[str]:
    """Returns the frames on a head that may be meant by the one which the pictures name.

    A driver often stamps the camera's body, or a name of its own.
    """
    try:
        urdf = Urdf(text)
    except ValueError:
        return []
    optical = urdf.optical_frames_beside(stamped) if stamped in urdf.links else urdf.optical_frames
    stamped_z = _z_axis(urdf, stamped)
    optical_zs = [_z_axis(urdf, frame) for frame in optical]
    is_aligned = any(z @ stamped_z >= _ALIGNED for z in optical_zs)
    is_optical = stamped in urdf.optical_frames or is_aligned
    preferences = ([stamped], optical) if is_optical else (optical, [stamped])
    for frames in preferences:
        usable = [frame for frame in frames if _is_on_a_head(text, urdf, frame)]
        if usable:
            return usable
    return []


def turning_joints(urdf: Urdf, frame: str) -> tuple[str, ...]:
    """Returns the joints whose set-points turn a frame, from the base up."""
    return tuple(urdf.commanding(urdf.path(frame)))


def is_fixed(text: str, frame: str) -> bool:
    """Returns whether the URDF has that frame, and no joint turns it."""
    try:
        urdf = Urdf(text)
        return frame in urdf.links and not turning_joints(urdf, frame)
    except ValueError:
        return False


def _z_axis(urdf: Urdf, link: str) -> Array:
    return urdf.at_rest(urdf.path(link))[:3, 2]


def _is_on_a_head(text: str, urdf: Urdf, frame: str) -> bool:
    try:
        HeadDescription.from_urdf(text, frame, turning_joints(urdf, frame)[-MOST_JOINTS:])
    except ValueError:
        return False
    return True
