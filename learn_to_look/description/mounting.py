"""Which optical frame of a URDF a camera's pictures belong to, and which joints turn it."""

from __future__ import annotations

from contextlib import suppress

from learn_to_look.description.head import MOST_JOINTS, HeadDescription
from learn_to_look.description.urdf import Urdf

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
    own_z, *others_z = (urdf.at_rest(urdf.path(link))[:3, 2] for link in (stamped, *optical))
    is_body = stamped not in urdf.optical_frames and all(z @ own_z < _ALIGNED for z in others_z)
    for frames in (optical, [stamped]) if is_body else ([stamped], optical):
        if usable := [frame for frame in frames if _is_on_a_head(text, urdf, frame)]:
            return usable
    return []


def turning_joints(urdf: Urdf, frame: str) -> tuple[str, ...]:
    """Returns those whose set-points turn a frame, from the base up."""
    return tuple(dict.fromkeys(urdf.source(joint)[0] for joint in urdf.path(frame) if joint.turns))


def is_fixed(text: str, frame: str) -> bool:
    """Whether the URDF has that frame, and no joint turns it."""
    with suppress(ValueError):
        urdf = Urdf(text)
        return frame in urdf.links and not turning_joints(urdf, frame)
    return False


def _is_on_a_head(text: str, urdf: Urdf, frame: str) -> bool:
    with suppress(ValueError):
        HeadDescription.from_urdf(text, frame, turning_joints(urdf, frame)[-MOST_JOINTS:])
        return True
    return False
