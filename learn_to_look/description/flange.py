"""A camera that the URDF lacks, and an arm of which only the flange's poses are known."""

from __future__ import annotations

from collections.abc import Sequence

from learn_to_look.description.head import HeadDescription, link_named
from learn_to_look.description.links import is_arm
from learn_to_look.description.urdf import Urdf

USUAL_CAMERA = "camera_optical_frame"

_FLANGE = "flange"
# The flange is the base of a head whose one joint never turns.
_BARE_FLANGE = f"""<robot name="flange"><link name="{_FLANGE}"/><link name="tool"/>
<joint name="tool" type="continuous"><parent link="{_FLANGE}"/><child link="tool"/></joint>
</robot>"""


def with_cameras(text: str, flange: str, frames: Sequence[str]) -> str:
    """Returns the URDF with a link on the flange for each camera frame that it lacks."""
    flange = link_named(Urdf(text), flange, "flange")
    for name in frames:
        frame = name.strip().lstrip("/")
        if frame not in Urdf(text).links:
            text = Urdf(text).with_link(frame, flange)
    return text


def bare_flange() -> HeadDescription:
    """Returns the head of a table of poses. Each picture comes with its base's pose."""
    text = with_cameras(_BARE_FLANGE, "tool", [USUAL_CAMERA])
    return HeadDescription.from_urdf(text, USUAL_CAMERA)


def is_bare_flange(head: HeadDescription) -> bool:
    return head.text == bare_flange().text


def learns_as_arm(head: HeadDescription) -> bool:
    """Returns whether landmarks in 3D place its camera. Several cameras are learned as a head's."""
    return len(head.cameras) == 1 and (is_bare_flange(head) or is_arm(head))
