"""A camera's frame that its driver publishes on /tf_static, and that the URDF leaves out."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import rigid


class StaticFrames:
    """The tree of static transforms: each frame's parent, and its pose there."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}

    def note(self, message: Any) -> None:
        """Records the transforms of a TFMessage, live or from a bag."""
        for stamped in message.transforms:
            q = stamped.transform.rotation
            t = stamped.transform.translation
            with suppress(ValueError):  # a quaternion of zeros
                rotation = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
                T_parent_child = rigid(rotation, np.array([t.x, t.y, t.z]))
                parent = stamped.header.frame_id.lstrip("/")
                self._parents[stamped.child_frame_id.lstrip("/")] = parent, T_parent_child

    def root_of(self, frame: str) -> str:
        """Returns the topmost frame that static frames lead to, such as a camera's body."""
        for _ in range(len(self._parents)):  # bounded, since the frames may form a loop
            if frame not in self._parents:
                break
            frame = self._parents[frame][0]
        return frame

    def added_to(self, text: str, frame: str) -> str:
        """Returns the URDF, with that frame if static frames lead from it to a link."""
        urdf = Urdf(text)
        link = frame
        T_link_frame = np.eye(4)
        for _ in range(len(self._parents)):
            if link in urdf.links or link not in self._parents:
                break
            link, T_link_child = self._parents[link]
            T_link_frame = T_link_child @ T_link_frame
        if link == frame or link not in urdf.links:
            return text
        return urdf.with_borrowed_frame(frame, link, T_link_frame)
