"""A camera's frame that its driver publishes on /tf_static, and that the URDF leaves out."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array


def with_frame(text: str, frame: str, static: Mapping[str, tuple[str, Array]]) -> str:
    """The URDF, with that frame if `static` leads from it to a link.

    That has each frame's parent and T_parent_frame.
    """
    urdf, link, T_link_frame = Urdf(text), frame, np.eye(4)
    for _ in static:
        if link in urdf.links or link not in static:
            break
        link, T_link_child = static[link]
        T_link_frame = T_link_child @ T_link_frame
    if link == frame or link not in urdf.links:
        return text
    return urdf.with_borrowed_frame(frame, link, T_link_frame)
