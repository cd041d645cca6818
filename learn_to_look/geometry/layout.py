"""The parameters of a head as named blocks of one vector."""

from __future__ import annotations

from functools import cache

from learn_to_look.geometry.lens import LENS_NAMES


class Layout:
    """Each attribute is a block's slice, and `names` names every entry.

    `servos` says for each joint of the chain which set-point turns it. Joints may share one.
    """

    def __init__(self, servos: tuple[int, ...]) -> None:
        self.names: tuple[str, ...] = ()
        self.servos, joints, count = servos, range(len(servos)), range(max(servos) + 1)
        self.lens = self._block(*LENS_NAMES)
        self.axes = self._vectors(*(f"axis{joint}" for joint in joints))
        self.curvature = self._block(*(f"curvature{servo}" for servo in count))
        self.half_backlash = self._block(*(f"half_backlash{servo}" for servo in count))
        self.order = self._block("order")
        self.alpha = slice(self.axes.start, self.order.stop)  # all that turns the camera
        # In metres: the lens from the last joint's pivot, and the other pivots from that one.
        self.offset = self._vectors("offset")
        self.gaps = self._vectors(*(f"gap{joint}" for joint in joints[:-1]))
        self.lever = slice(self.offset.start, self.gaps.stop)  # all that shifts the camera
        self.inverse_depth = self._block("log_inverse_depth")  # the room's typical one, per metre
        self.parallax = slice(self.lever.start, self.inverse_depth.stop)
        # Of the head on the robot. Pictures cannot see it.
        self.placement = self._vectors("placement_turn", "placement_shift")

    def _block(self, *names: str) -> slice:
        self.names += names
        return slice(len(self.names) - len(names), len(self.names))

    def _vectors(self, *names: str) -> slice:
        return self._block(*(f"{name}_{axis}" for name in names for axis in "xyz"))


layout_of = cache(Layout)
