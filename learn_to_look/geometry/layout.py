"""The parameters of a head as named blocks of one vector."""

from __future__ import annotations

from functools import cache

import numpy as np

from learn_to_look.geometry.lens import LENS_NAMES


class Layout:
    """The place of each parameter: an attribute is a block's slice, and `names` names each entry.

    `servos` says for each joint which set-point turns it, and joints may share one. `carried` says
    for each camera which joints carry it. By default, all carry one camera.
    """

    def __init__(self, servos: tuple[int, ...], carried: tuple[tuple[bool, ...], ...] = ()) -> None:
        self.names: tuple[str, ...] = ()
        self.servos = servos
        joints = range(len(servos))
        servo_count = max(servos) + 1
        self.carried = np.array(carried or [[True] * len(servos)])
        # (cameras, joints, servos): how far each joint turns each camera, for each servo's q.
        self.drives = self.carried[..., None] * np.eye(servo_count)[list(servos)]
        cameras = [f"camera{index}_" for index in range(len(self.carried))]

        lens_prefixes = ["", *cameras[1:]]  # the first camera's names have none
        self.lens = self._block(*(prefix + name for prefix in lens_prefixes for name in LENS_NAMES))
        self.lenses = np.arange(self.lens.stop).reshape(-1, len(LENS_NAMES))  # for each camera
        self.readout = self._block("readout_s")  # from a rolling shutter's first row to its last
        self.depth_scale = self._block("log_depth_scale")  # what a depth camera reads for a metre
        self.axes = self._vectors(*(f"axis{joint}" for joint in joints))
        self.curvature = self._numbered("curvature", servo_count)
        self.half_backlash = self._numbered("half_backlash", servo_count)
        self.creep = self._numbered("creep", servo_count)
        self.lean = self._numbered("lean", servo_count)
        self.zero = self._numbered("zero", servo_count)
        self.couplings = self._numbered("coupling", 2 if servo_count == 2 else 0)
        self.gears = slice(self.curvature.start, self.couplings.stop)
        self.order = self._block("order")
        self.mount_turns = self._vectors(*(f"{camera}turn" for camera in cameras))
        self.alpha = slice(self.axes.start, self.mount_turns.stop)  # all that turns a camera
        # In metres: the first lens from the last joint's pivot, and the other pivots from that one.
        self.offset = self._vectors("offset")
        self.forward_offset = self.offset.stop - 1  # its entry along the optical axis
        self.gaps = self._vectors(*(f"gap{joint}" for joint in joints[:-1]))
        self.mount_shifts = self._vectors(*(f"{camera}position" for camera in cameras))
        self.offsets = slice(self.offset.start, self.mount_shifts.stop)  # all that shifts a camera
        self.inverse_depth = self._block("log_inverse_depth")  # the room's typical one, per metre
        self.parallax = slice(self.offsets.start, self.inverse_depth.stop)
        # How far inverse depths stray from that, as shares: smoothly, and from patch to patch.
        self.depth_spreads = self._block("log_depth_swell", "log_depth_relief")
        # What all views' surfaces have in common, as when floor and ceiling are near:
        self.depth_shape = self._block(*(f"depth_{term}" for term in ("x", "y", "xx", "yy", "xy")))
        self.depths = slice(self.depth_spreads.start, self.depth_shape.stop)
        self.room = slice(self.inverse_depth.start, self.depths.stop)
        # Of the head on the robot. Pictures cannot see it.
        self.placement = self._vectors("placement_turn", "placement_shift")

    def _block(self, *names: str) -> slice:
        """Appends entries with these names, and returns their slice."""
        self.names += names
        return slice(len(self.names) - len(names), len(self.names))

    def _numbered(self, name: str, count: int) -> slice:
        return self._block(*(f"{name}{index}" for index in range(count)))

    def _vectors(self, *names: str) -> slice:
        return self._block(*(f"{name}_{axis}" for name in names for axis in "xyz"))


layout_of = cache(Layout)
