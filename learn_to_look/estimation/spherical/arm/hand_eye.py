"""The hand-eye calibration: the camera's pose on the flange."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import is_bare_flange
from learn_to_look.description.urdf import Urdf
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class HandEye:
    """The mount of a camera on an arm.

    Attributes:
        base: The name of the arm's base link.
        flange: The name of the link that carries the camera.
        root: The name of the link that is fixed on the flange: the camera's body, if it has one.
        camera: The name of the camera's optical frame.
        T_flange_root: The 4x4 pose of the root on the flange.
        T_flange_camera: The 4x4 pose of the optical frame on the flange.
        sigma_m: The RMS error of the position, over all three axes together.
        sigma_rad: The RMS error of the rotation, over all three axes together.
    """

    base: str
    flange: str
    root: str
    camera: str
    T_flange_root: Array
    T_flange_camera: Array
    sigma_m: float
    sigma_rad: float

    @classmethod
    def of(cls, head: HeadDescription, belief: ArmBelief) -> HandEye:
        """Returns the learned mount. Raises ValueError if the URDF has no joint to hold it."""
        urdf = Urdf(head.text)
        path = urdf.path(head.camera)
        if head.origin_names[-1] not in urdf.joints:
            raise ValueError(f"'{head.camera}' needs a fixed joint of its own in the URDF")
        holder = urdf.joints[head.origin_names[-1]]
        beyond = path[path.index(holder) + 1 :]
        T_flange_camera = urdf.at_rest([holder, *beyond]) @ belief.T_drawn_camera
        is_bare = is_bare_flange(head)
        return cls(
            base="base_link" if is_bare else head.base_link,
            flange=head.base_link if is_bare else holder.parent,
            root=holder.child,
            camera=head.camera,
            T_flange_root=T_flange_camera @ np.linalg.inv(urdf.at_rest(beyond)),
            T_flange_camera=T_flange_camera,
            sigma_m=belief.mount_sigma_m,
            sigma_rad=belief.mount_sigma_rad,
        )
